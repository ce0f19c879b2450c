{{- if not .Values.persistence.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "fairwatch.name" . }}
  {{- include "fairwatch.metadata" (list .) | nindent 2 }}
  annotations:
    # Pushed rows and the evidence gathered cannot be had again, so they outlast `helm uninstall`.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.persistence.size }}
{{- end }}
