apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: "{{name}}"
spec:
  # A predicate stands in front of a reconciler. This one does nothing, and watches what its config says.
  reconciler:
    file: stand_in.wasm
  # Its requests go out as this account, which `pintle rbac` prints. `pintle dev` does without.
  serviceAccount: {namespace: pintle-system, name: "plugin-{{name}}"}
  config:
    watches:
      - kind: {group: "", kind: Namespace}
  grants:
    - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}

  # To use the predicate for real, put this entry in another controller's manifest.
  predicates:
    - file: {{name}}.wasm
      kinds: [{group: "", kind: Namespace}]
      config: {label: tier}
