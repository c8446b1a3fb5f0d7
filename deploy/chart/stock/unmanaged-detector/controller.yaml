apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: unmanaged-detector
spec:
  reconciler:
    file: unmanaged-detector.wasm
  grants:
    # Config Connector has an API group for each Google Cloud service, and a rule cannot match a
    # suffix. If you know your groups, name them in these two rules.
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: [get, list, watch]
    - apiGroups: ["*"]
      resources: ["*/status"]
      verbs: [patch]

    # A ConfigConnectorContext may put its manager in any namespace.
    - apiGroups: [apps]
      resources: [statefulsets]
      verbs: [list, watch]
    - apiGroups: [core.cnrm.cloud.google.com]
      resources: [configconnectors, configconnectorcontexts]
      verbs: [get, list, watch]
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]
