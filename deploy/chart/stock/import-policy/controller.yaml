apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: import-policy
spec:
  reconciler:
    file: import-policy.wasm
  grants:
    # A policy may name any kind. If you know your sources and references, name them here instead.
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: [get, list, watch]

    - apiGroups: [policy.clusterpedia.io]
      resources: [clusterimportpolicies]
      # The patch removes a finalizer that Clusterpedia's own controller left.
      verbs: [get, list, watch, patch]
    - apiGroups: [policy.clusterpedia.io]
      resources: [pediaclusterlifecycles]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [policy.clusterpedia.io]
      resources: [clusterimportpolicies/status, pediaclusterlifecycles/status]
      verbs: [patch]
    - apiGroups: [cluster.clusterpedia.io]
      resources: [pediaclusters]
      verbs: [get, list, watch, create, patch]
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]
