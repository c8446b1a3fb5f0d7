apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: crates.depot.example.com
  annotations:
    cert-manager.io/inject-ca-from: depot-system/depot-serving-cert
spec:
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: depot-system, name: depot-webhook-service, path: /convert}
