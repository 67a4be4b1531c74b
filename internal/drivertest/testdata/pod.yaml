apiVersion: v1
kind: Pod
metadata: {name: {{.Name}}}
spec:
  securityContext: {fsGroup: {{.Group}}}
  containers:
    - name: main
{{- if .Block}}
      volumeDevices: [{name: volume, devicePath: /dev/volume}]
{{- else}}
      volumeMounts: [{name: volume, mountPath: /volume}]
{{- end}}
  volumes:
    - name: volume
{{- if .Claim}}
      persistentVolumeClaim: {claimName: {{.Claim}}, readOnly: {{.ReadOnly}}}
{{- else}}
      csi: {driver: {{.Plugin}}, nodePublishSecretRef: {name: login}}
{{- end}}
