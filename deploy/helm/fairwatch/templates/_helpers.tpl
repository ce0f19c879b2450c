{{- define "fairwatch.name" -}}
{{- ternary .Release.Name (printf "%s-fairwatch" .Release.Name) (contains "fairwatch" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "fairwatch.selector" -}}
app.kubernetes.io/name: fairwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context, and more labels. */}}
{{- define "fairwatch.metadata" -}}
{{- $root := first . -}}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "fairwatch.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- range rest . }}{{ with . }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
{{- end }}

{{/* The configuration goes in as it was written: through Helm's YAML, the group NO would become false. */}}
{{- define "fairwatch.config" -}}
{{- $text := .Values.config | default (.Files.Get "files/fairwatch.yaml") -}}
{{- $settings := fromYaml $text -}}
{{- with $settings.Error }}{{ fail (printf "config is not YAML; pass the file with --set-file config=FILE (%s)" .) }}{{ end -}}
{{- if not (has (toString $settings.listen) (list ":19740" "0.0.0.0:19740" "[::]:19740")) -}}
{{- fail "the configuration needs `listen: 0.0.0.0:19740`, or no probe or scrape could reach the pod" -}}
{{- end -}}
{{- if not (regexMatch "^/var/lib/fairwatch/[^/.]" (toString $settings.state)) -}}
{{- fail "the configuration needs `state: /var/lib/fairwatch/state`, which is on the volume" -}}
{{- end -}}
{{- $text -}}
{{- end }}

{{- define "fairwatch.scheme" -}}
{{- if (include "fairwatch.config" . | fromYaml).tls }}https{{ else }}http{{ end -}}
{{- end }}
