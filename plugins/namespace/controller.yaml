apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: namespace
spec:
  reconciler:
    file: namespace.wasm
  config:
    sourceNamespace: platform
  predicates:
    - file: unmanaged-namespace.wasm
      kinds: [{group: "", kind: Namespace}]
  grants:
    - apiGroups: [""]
      resources: [namespaces]
      verbs: [list, watch]
    - apiGroups: [configmanagement.gke.io]
      resources: [namespaceselectors]
      verbs: [get, list, watch]
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]

    # The kinds that are copied. Keep these in step with config.kinds.
    - apiGroups: [""]
      resources: [configmaps, secrets, resourcequotas, limitranges]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [networking.k8s.io]
      resources: [networkpolicies]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, rolebindings]
      verbs: [get, list, watch, create, patch, delete]

    # To copy a Role or a RoleBinding that gives rights which the plugin does not hold.
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles]
      verbs: [escalate, bind]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [clusterroles]
      verbs: [bind]
