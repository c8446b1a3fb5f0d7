apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: reloader
spec:
  reconciler:
    file: reloader.wasm
  grants:
    - apiGroups: [apps]
      resources: [deployments]
      verbs: [get, list, watch, patch]
    - apiGroups: [""]
      resources: [configmaps]
      verbs: [get, list, watch]
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]
