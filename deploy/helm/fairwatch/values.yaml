image:
  # No image is published. Build deploy/Dockerfile, push it to your registry and name it here.
  repository: localhost/fairwatch
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of three files; pass each with --set-file. Without `config`, the chart watches the Adult example.
config: ""
# What `fairwatch rules` prints for that configuration.
rules: ""
# What `fairwatch dashboard` prints for it.
dashboard: ""

# Values for ${NAME} in the configuration, as in a container's spec.
env: []
envFrom: []
# For logs, certificates and ${file:PATH} secrets.
volumes: []
volumeMounts: []

persistence:
  size: 10Gi
  # By default the cluster's default class.
  storageClass: ""
  existingClaim: ""

# These two need the Prometheus Operator. Their labels must be ones that your Prometheus selects.
serviceMonitor:
  enabled: true
  labels: {}
  interval: 30s
  # Where the configuration has a `token`: {name: SECRET, key: KEY}.
  tokenSecret: {}
  # Where the configuration has `tls`.
  tlsConfig: {}
prometheusRule:
  enabled: true
  labels: {}

# On the dashboard's ConfigMap, for Grafana's sidecar.
dashboardLabels:
  grafana_dashboard: "1"

# An account that a cloud role is bound to, for object storage.
serviceAccountName: ""
podAnnotations: {}
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 2Gi}
nodeSelector: {}
tolerations: []
affinity: {}
