{{- $scheme := include "fairwatch.scheme" . | upper -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fairwatch.name" . }}
  {{- include "fairwatch.metadata" (list .) | nindent 2 }}
spec:
  # One daemon holds the state's lock, so the old pod must go before the new one comes.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "fairwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fairwatch.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "fairwatch.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every mount would open the private state files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- range $key, $value := pick .Values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: fairwatch
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, /etc/fairwatch/fairwatch.yaml]
          ports:
            - {name: web, containerPort: 19740}
          {{- range $key, $value := pick .Values "env" "envFrom" "resources" }}
          {{- if $value }}{{ dict $key $value | toYaml | nindent 10 }}{{ end }}
          {{- end }}
          startupProbe:
            httpGet: {path: /-/healthy, port: web, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /-/healthy, port: web, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: web, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/fairwatch, readOnly: true}
            - {name: state, mountPath: /var/lib/fairwatch}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "fairwatch.name" . }}
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "fairwatch.name" .) | quote }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
