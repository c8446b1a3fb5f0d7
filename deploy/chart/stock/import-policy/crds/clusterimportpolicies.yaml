apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterimportpolicies.policy.clusterpedia.io
spec:
  group: policy.clusterpedia.io
  scope: Cluster
  names:
    kind: ClusterImportPolicy
    plural: clusterimportpolicies
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Validated, type: string, jsonPath: '.status.conditions[?(@.type=="Validated")].reason'}
        - {name: Reconciling, type: string, jsonPath: '.status.conditions[?(@.type=="Reconciling")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Says which objects stand for clusters, and how to make a PediaCluster of each.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [source, nameTemplate, template, creationCondition]
              properties:
                source:
                  description: The objects that stand for clusters. Templates see one as .source.
                  type: object
                  required: [resource]
                  properties:
                    group:
                      description: Empty is the core group.
                      type: string
                    resource:
                      description: The plural name in lower case, such as clusters.
                      type: string
                    versions:
                      description: The versions that the templates suit. Empty is any. The server's preference picks among them.
                      type: array
                      items: {type: string}
                    selectorTemplate:
                      description: Only objects for which this gives true are imported. Empty selects all.
                      type: string
                references:
                  description: Other objects to read for each source, in order. Each one's templates see those before it.
                  type: array
                  items:
                    type: object
                    required: [key, resource, nameTemplate]
                    properties:
                      key:
                        description: Templates see the object as .references.KEY.
                        type: string
                      group:
                        description: Empty is the core group.
                        type: string
                      resource:
                        description: The plural name in lower case, such as secrets.
                        type: string
                      versions:
                        description: As for the source.
                        type: array
                        items: {type: string}
                      namespaceTemplate:
                        description: Gives the object's namespace. The default is the source's.
                        type: string
                      nameTemplate:
                        description: Gives the object's name.
                        type: string
                nameTemplate:
                  description: Gives the name of a source's lifecycle and PediaCluster. It sees no references.
                  type: string
                template:
                  description: Gives the PediaCluster as YAML. After its creation only the connection fields follow.
                  type: string
                creationCondition:
                  description: A PediaCluster is not created until this gives true.
                  type: string
            status:
              type: object
              properties:
                conditions:
                  description: Validated tells of the policy itself, and Reconciling of its sources.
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
