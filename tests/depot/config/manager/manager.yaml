apiVersion: v1
kind: Namespace
metadata: {name: system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager, namespace: system}
spec:
  selector:
    matchLabels: {app: depot}
  template:
    metadata:
      labels: {app: depot}
    spec:
      serviceAccountName: controller-manager
      containers:
        - name: manager
          image: controller:latest
          command: [/manager]
          args: [--leader-elect, --webhook-cert-path=/tmp/k8s-webhook-server/serving-certs]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          volumeMounts:
            - {name: certificates, mountPath: /tmp/k8s-webhook-server/serving-certs}
      volumes:
        - {name: certificates, secret: {secretName: webhook-server-cert}}
