apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: placement
spec:
  reconciler:
    file: placement.wasm
  # One reconcile holds a whole selection, and writes it to every member.
  limits: {memory: 512Mi, timeout: 5m, writesPerMinute: 3000}
  grants:
    # What may be placed. Members keep what they have of a kind that is taken out of this.
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: [get, list, watch]

    - apiGroups: [placement.kubernetes-fleet.io]
      resources: [clusterresourceplacements]
      verbs: [get, list, watch, patch]
    - apiGroups: [placement.kubernetes-fleet.io]
      resources: [clusterresourceplacements/status]
      verbs: [patch]
    - apiGroups: [placement.kubernetes-fleet.io]
      resources: [works]
      verbs: [get, list, watch, create, update, delete]
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      verbs: [get, list, watch]
    - apiGroups: [cluster.kubernetes-fleet.io]
      resources: [memberclusters]
      verbs: [get, list, watch, patch]
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]

    # What is not supported is read only to refuse it.
    - apiGroups: [placement.kubernetes-fleet.io]
      resources: [clusterresourceoverrides, resourceoverrides, resourceenvelopes]
      verbs: [get, list, watch]
    - apiGroups: [placement.kubernetes-fleet.io]
      resources:
        - resourceplacements/status
        - clusterresourceplacementevictions/status
        - clusterstagedupdateruns/status
        - stagedupdateruns/status
      verbs: [patch]

    # Each member's namespace and access.
    - apiGroups: [""]
      resources: [namespaces]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, rolebindings, clusterroles, clusterrolebindings]
      verbs: [get, list, watch, create, patch, delete]

    # The plugin may give the agents only rights that it holds itself.
    - apiGroups: [placement.kubernetes-fleet.io]
      resources: [works/status]
      verbs: [patch, update]
    - apiGroups: [cluster.kubernetes-fleet.io]
      resources: [memberclusters/status]
      verbs: [patch, update]
