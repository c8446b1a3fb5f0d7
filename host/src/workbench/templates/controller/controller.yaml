apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: "{{name}}"
spec:
  reconciler:
    file: {{name}}.wasm
  # Its requests go out as this account, which `pintle rbac` prints. `pintle dev` does without.
  serviceAccount: {namespace: pintle-system, name: "plugin-{{name}}"}
  config:
    salutation: Hello
  # The plugin can do this, and nothing else.
  grants:
    - {apiGroups: [example.com], resources: [greetings], verbs: [get, list, watch]}
    - {apiGroups: [example.com], resources: [greetings/status], verbs: [patch]}
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
    - {apiGroups: [""], resources: [events], verbs: [create, patch]}
