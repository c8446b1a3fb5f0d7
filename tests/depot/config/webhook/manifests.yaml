---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-depot-example-com-v1-crate
  failurePolicy: Fail
  name: mcrate.depot.example.com
  rules:
  - apiGroups:
    - depot.example.com
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - crates
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-depot-example-com-v1-crate
  failurePolicy: Fail
  name: vcrate.depot.example.com
  rules:
  - apiGroups:
    - depot.example.com
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    - DELETE
    resources:
    - crates
  sideEffects: None
