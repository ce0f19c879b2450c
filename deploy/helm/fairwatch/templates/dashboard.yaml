{{- /* The example's dashboard suits only the example's configuration. */}}
{{- with .Values.dashboard | default (ternary (.Files.Get "files/dashboard.json") "" (empty .Values.config)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairwatch.name" $ }}-dashboard
  {{- include "fairwatch.metadata" (list $ $.Values.dashboardLabels) | nindent 2 }}
data:
  {{- dict (printf "%s-%s.json" $.Release.Namespace (include "fairwatch.name" $)) . | toYaml | nindent 2 }}
{{- end }}
