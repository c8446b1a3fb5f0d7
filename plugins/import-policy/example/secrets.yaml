# Imports each labelled Secret. It needs no other project, so a source comes with it.
apiVersion: policy.clusterpedia.io/v1alpha1
kind: ClusterImportPolicy
metadata:
  name: secrets
spec:
  source:
    group: ""
    resource: secrets
    selectorTemplate: |
      {{/* get gives "" for a Secret that has no labels at all. */}}
      {{ $type := get .source.metadata.labels "example.com/secret-type" }}
      {{ and (eq $type "cluster") (hasKey .source.data "server") }}
  nameTemplate: '{{ .source.metadata.namespace }}-{{ .source.metadata.name | trimPrefix "cluster-" }}'
  creationCondition: "true"
  template: |
    spec:
      {{- with .source.data }}
      apiserver: {{ b64dec .server | quote }}
      caData: {{ index . "ca.crt" }}
      tokenData: {{ .token }}
      {{- end }}
      syncResources:
        - {group: apps, resources: [deployments]}
---
apiVersion: v1
kind: Secret
metadata:
  name: cluster-edge
  namespace: default
  labels:
    example.com/secret-type: cluster
stringData:
  server: https://edge.example.com:6443
  token: not-a-real-token
