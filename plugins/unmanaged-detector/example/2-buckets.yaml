# An operator serves payments. None serves research, so its bucket is marked.
apiVersion: v1
kind: Namespace
metadata: {name: cnrm-system}
---
apiVersion: v1
kind: Namespace
metadata: {name: payments}
---
apiVersion: v1
kind: Namespace
metadata: {name: research}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: manager-payments
  namespace: cnrm-system
  labels:
    cnrm.cloud.google.com/component: cnrm-controller-manager
    cnrm.cloud.google.com/scoped-namespace: payments
spec:
  replicas: 0
  selector:
    matchLabels: {app: manager-payments}
  template:
    metadata:
      labels: {app: manager-payments}
    spec:
      containers:
        - {name: manager, image: example.com/manager}
---
apiVersion: storage.example.com/v1beta1
kind: Bucket
metadata: {name: logs, namespace: payments}
spec: {location: EU}
---
apiVersion: storage.example.com/v1beta1
kind: Bucket
metadata: {name: logs, namespace: research}
spec: {location: EU}
