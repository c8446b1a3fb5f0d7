apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: member-agent
spec:
  reconciler:
    file: member-agent.wasm
  config:
    # This cluster's MemberCluster on the hub.
    memberName: member-1
  clusters:
    # A kubeconfig for that MemberCluster's identity. In a file, `kubeconfig: PATH` works too.
    hub:
      secret: {namespace: fleet-system, name: hub-kubeconfig, key: kubeconfig}
  # One reconcile applies up to 500 objects.
  limits: {memory: 256Mi, timeout: 5m, writesPerMinute: 3000}
  grants:
    # On the member: whatever the hub may place here.
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: [get, list, watch, create, patch, delete]
    # To write a role or a binding that gives rights which the plugin does not hold.
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, clusterroles]
      verbs: [escalate, bind]

    # On the hub, whose RBAC narrows these to this member's namespace and name.
    - cluster: hub
      apiGroups: [placement.kubernetes-fleet.io]
      resources: [works]
      verbs: [get, list, watch]
    - cluster: hub
      apiGroups: [placement.kubernetes-fleet.io]
      resources: [works/status]
      verbs: [patch]
    - cluster: hub
      apiGroups: [cluster.kubernetes-fleet.io]
      resources: [memberclusters]
      verbs: [get, list, watch]
    - cluster: hub
      apiGroups: [cluster.kubernetes-fleet.io]
      resources: [memberclusters/status]
      verbs: [patch]
