apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pediaclusterlifecycles.policy.clusterpedia.io
spec:
  group: policy.clusterpedia.io
  scope: Cluster
  names:
    kind: PediaClusterLifecycle
    plural: pediaclusterlifecycles
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Created, type: string, jsonPath: '.status.conditions[?(@.type=="Created")].reason'}
        - {name: Updating, type: string, jsonPath: '.status.conditions[?(@.type=="Updating")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Keeps the PediaCluster of its own name in step with one source. A ClusterImportPolicy makes these.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [source, template, creationCondition]
              properties:
                source:
                  description: The object that stands for the cluster.
                  type: object
                  required: [version, resource, name]
                  properties:
                    group: {type: string}
                    version: {type: string}
                    resource: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                references:
                  description: The policy's references, each with the version that was picked.
                  type: array
                  items:
                    type: object
                    required: [key, version, resource, nameTemplate]
                    properties:
                      key: {type: string}
                      group: {type: string}
                      version: {type: string}
                      resource: {type: string}
                      namespaceTemplate: {type: string}
                      nameTemplate: {type: string}
                template:
                  description: Gives the PediaCluster as YAML. After its creation only the connection fields follow.
                  type: string
                creationCondition:
                  description: The PediaCluster is not created until this gives true.
                  type: string
            status:
              type: object
              properties:
                references:
                  description: The objects that the references name, up to the first that is missing.
                  type: array
                  items:
                    type: object
                    properties:
                      group: {type: string}
                      version: {type: string}
                      resource: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                conditions:
                  description: Created tells whether the PediaCluster exists, and Updating whether its connection fields are current.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
