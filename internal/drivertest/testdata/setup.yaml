apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: {{.Plugin}}}
spec: {podInfoOnMount: true, fsGroupPolicy: File, volumeLifecycleModes: [Persistent, Ephemeral]}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: open-sesame}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: {{.Plugin}}
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  subDir: ${pvc.metadata.namespace}-${pvc.metadata.name}
  csi.storage.k8s.io/secret-name: login
  csi.storage.k8s.io/secret-namespace: default
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: fast}
driverName: {{.Plugin}}
parameters: {iops: "9000"}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: old
{{- if .InTree}}
  labels: {topology.kubernetes.io/zone: b}
{{- end}}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
{{- if .InTree}}
  gcePersistentDisk: {pdName: old}
{{- else}}
  csi:
    driver: {{.Plugin}}
    volumeHandle: old
    controllerPublishSecretRef: &login {name: login, namespace: default}
    nodeStageSecretRef: *login
    nodePublishSecretRef: *login
{{- end}}
