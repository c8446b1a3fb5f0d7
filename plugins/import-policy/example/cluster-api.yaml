# Imports each Cluster API cluster once its control plane is up. Until Cluster API is installed, the
# policy waits with the reason UnknownKind.
apiVersion: policy.clusterpedia.io/v1alpha1
kind: ClusterImportPolicy
metadata:
  name: cluster-api
spec:
  source:
    group: cluster.x-k8s.io
    resource: clusters
  references:
    - key: admin
      group: ""
      resource: secrets
      namespaceTemplate: "{{ .source.metadata.namespace }}"
      nameTemplate: "{{ .source.metadata.name }}-kubeconfig"
  nameTemplate: "capi-{{ .source.metadata.namespace }}-{{ .source.metadata.name }}"
  creationCondition: |
    {{ range .source.status.conditions }}
      {{ if eq .type "ControlPlaneInitialized" }}{{ .status }}{{ end }}
    {{ end }}
  template: |
    metadata:
      labels:
        example.com/provider: {{ .source.spec.infrastructureRef.kind | default "unknown" | lower | quote }}
    spec:
      kubeconfig: {{ .references.admin.data.value }}
      syncResources:
        - {group: "", resources: [nodes, pods]}
        - {group: apps, resources: ["*"]}
