apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairwatch.name" . }}
  {{- include "fairwatch.metadata" (list .) | nindent 2 }}
data:
  {{- dict "fairwatch.yaml" (include "fairwatch.config" .) | toYaml | nindent 2 }}
