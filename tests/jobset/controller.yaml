apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: jobset
spec:
  reconciler: {file: jobset.wasm}
  limits: {memory: 512Mi, timeout: 5m}
  config:
    fieldManager: manager
    # The builder's paths are known without this, but not that each is for creates alone.
    webhooks:
      - path: /mutate-jobset-x-k8s-io-v1alpha2-jobset
        type: mutate
        rules: [{apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE]}]
      - {path: /mutate--v1-pod, type: mutate, rules: []}
      - {path: /validate--v1-pod, type: validate, rules: []}
  grants:
    - {apiGroups: [jobset.x-k8s.io], resources: [jobsets, jobsets/status], verbs: ["*"]}
    - {apiGroups: [batch], resources: [jobs, jobs/status], verbs: ["*"]}
    - {apiGroups: [""], resources: [events, pods, services, persistentvolumeclaims], verbs: ["*"]}
    - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  admission:
    - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], operations: [CREATE, UPDATE], mutate: true}
