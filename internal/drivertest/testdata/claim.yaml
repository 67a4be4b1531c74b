apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{.Name}}}
spec:
  accessModes: [ReadWriteOnce]
  volumeMode: {{if .Block}}Block{{else}}Filesystem{{end}}
  resources: {requests: {storage: {{or .Size "1Mi"}}}}
{{- range .Lines}}
  {{.}}
{{- end}}
