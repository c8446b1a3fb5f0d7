apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: secret-reflector
spec:
  reconciler:
    file: secret-reflector.wasm
  config:
    sourceNamespace: platform
  grants:
    - apiGroups: [""]
      resources: [namespaces]
      verbs: [list, watch]
    - apiGroups: [""]
      resources: [secrets]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]
