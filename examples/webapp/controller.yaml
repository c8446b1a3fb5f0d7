apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: webapp
spec:
  reconciler:
    file: webapp.wasm
  config:
    domain: example.com
  admission:
    - apiGroups: [web.example.com]
      resources: [webapps]
      operations: [CREATE, UPDATE]
      mutate: true
  conversion:
    - webapps.web.example.com
  grants:
    - apiGroups: [web.example.com]
      resources: [webapps]
      verbs: [get, list, watch]
    - apiGroups: [web.example.com]
      resources: [webapps/status]
      verbs: [patch]
    - apiGroups: [apps]
      resources: [deployments]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [""]
      resources: [services]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [networking.k8s.io]
      resources: [ingresses]
      verbs: [get, list, watch, create, patch, delete]
