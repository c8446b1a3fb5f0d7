apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespaceselectors.configmanagement.gke.io
spec:
  group: configmanagement.gke.io
  scope: Cluster
  names:
    kind: NamespaceSelector
    listKind: NamespaceSelectorList
    plural: namespaceselectors
    singular: namespaceselector
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A named set of namespaces. Each gets a copy of the source objects whose annotation
            configmanagement.gke.io/namespace-selector has this name.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                mode:
                  description: >-
                    dynamic picks among the cluster's live namespaces. static picks among those of a
                    Git repository, so here it picks none and gets a Warning Event.
                  type: string
                  enum: [static, dynamic]
                  default: static
                selector:
                  description: The labels that a namespace must have. It must not be empty.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      description: Each of these labels must have its value.
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      description: Each of these must hold too.
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            description: The label to test.
                            type: string
                          operator:
                            description: In, NotIn, Exists or DoesNotExist.
                            type: string
                          values:
                            description: One or more for In and NotIn, and none for the others.
                            type: array
                            items: {type: string}
