# Imports the members that Karmada pushes to. Those in pull mode give the hub no credentials.
apiVersion: policy.clusterpedia.io/v1alpha1
kind: ClusterImportPolicy
metadata:
  name: karmada
spec:
  source:
    group: cluster.karmada.io
    resource: clusters
    versions: [v1alpha1]
    selectorTemplate: '{{ ne .source.spec.syncMode "Pull" }}'
  references:
    - key: account
      group: ""
      resource: secrets
      namespaceTemplate: "{{ .source.spec.secretRef.namespace }}"
      nameTemplate: "{{ .source.spec.secretRef.name }}"
  nameTemplate: "karmada-{{ .source.metadata.name }}"
  creationCondition: |
    {{ $ready := false }}
    {{ range .source.status.conditions }}
      {{ if and (eq .type "Ready") (eq .status "True") }}{{ $ready = true }}{{ end }}
    {{ end }}
    {{ and $ready (not (empty .source.spec.apiEndpoint)) }}
  template: |
    apiVersion: cluster.clusterpedia.io/v1alpha2
    kind: PediaCluster
    spec:
      apiserver: "{{ .source.spec.apiEndpoint }}"
      caData: "{{ .references.account.data.caBundle }}"
      tokenData: "{{ .references.account.data.token }}"
      syncResources:
        - {group: apps, versions: [v1], resources: [deployments]}
      syncAllCustomResources: true
