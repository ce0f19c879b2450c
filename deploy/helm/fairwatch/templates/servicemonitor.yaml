{{- if .Values.serviceMonitor.enabled }}
{{- if and (include "fairwatch.config" . | fromYaml).token (not .Values.serviceMonitor.tokenSecret) }}
{{- fail "the configuration has a `token`, so Prometheus needs it too: set serviceMonitor.tokenSecret.name and .key" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "fairwatch.name" . }}
  {{- include "fairwatch.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fairwatch.selector" . | nindent 6 }}
  endpoints:
    - port: web
      path: /metrics
      scheme: {{ include "fairwatch.scheme" . }}
      interval: {{ quote .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.tokenSecret }}
      authorization:
        credentials: {{ toJson . }}
      {{- end }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
