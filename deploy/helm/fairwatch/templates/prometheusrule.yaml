{{- if .Values.prometheusRule.enabled }}
{{- if and .Values.config (not .Values.rules) }}
{{- fail "a configuration needs its own rules: run `fairwatch rules CONFIG > rules.yml` and add --set-file rules=rules.yml" }}
{{- end }}
{{- $rules := .Values.rules | default (.Files.Get "files/rules.yml") | fromYaml }}
{{- if not $rules.groups }}{{ fail "rules is not what `fairwatch rules` prints; pass the file with --set-file rules=FILE" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fairwatch.name" . }}
  {{- include "fairwatch.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
