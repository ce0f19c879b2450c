apiVersion: v1
kind: Service
metadata:
  name: {{ include "fairwatch.name" . }}
  {{- include "fairwatch.metadata" (list .) | nindent 2 }}
spec:
  selector:
    {{- include "fairwatch.selector" . | nindent 4 }}
  ports:
    - {name: web, port: 19740, targetPort: web}
