apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: prod
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: db
          args:
            - |
              echo {{ .Values.harmless }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: seed, mountPath: /seed, readOnly: true}
      volumes:
        - name: seed
          persistentVolumeClaim:
            claimName: seed
        - name: data
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1.5Gi
---
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fast
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: kubernetes.io/aws-ebs
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
mountOptions: [password=hunter2]
parameters:
  iops: 3000
  fsType: xfs
  csi.storage.k8s.io/provisioner-secret-name: login
  csi.storage.k8s.io/provisioner-secret-namespace: ${pvc.namespace}
allowedTopologies:
  - matchLabelExpressions:
      - {key: zone, values: [a, b]}
      - {key: region, values: [r]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: seed, namespace: prod}
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  resources: {requests: {storage: 1Gi}}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: seed-pv}
spec:
  accessModes: [ReadWriteOnce, ReadWriteMany]
  capacity: {storage: 5G}
  mountOptions:
    - password=hunter2
  csi:
    driver: nfs
    volumeHandle: share-1
    volumeAttributes: {server: files}
    nodeStageSecretRef: {name: login}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}]
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: prod}
data:
  user: YWRtaW4=
  password: b2xk
stringData:
  password: hunter2
---
apiVersion: v1
kind: Service
metadata: {name: db}
