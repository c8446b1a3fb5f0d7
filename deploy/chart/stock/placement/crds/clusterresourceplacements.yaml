apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceplacements.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourcePlacement
    listKind: ClusterResourcePlacementList
    plural: clusterresourceplacements
    singular: clusterresourceplacement
    shortNames: [crp]
    categories: [fleet]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Scheduled, type: string, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].status'}
        - {name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementApplied")].status'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Says which of the hub's objects go to which member clusters.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              type: object
              required: [resourceSelectors]
              properties:
                resourceSelectors:
                  description: What any of these matches is placed. A Namespace brings all that is in it.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [version, kind]
                    properties:
                      group: {type: string, description: Empty is the core group.}
                      version: {type: string}
                      kind: {type: string, description: A cluster-scoped kind.}
                      name: {type: string, description: Only the object of this name.}
                      labelSelector:
                        description: Only the objects with these labels.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string}
                                values: {type: array, items: {type: string}}
                      selectionScope:
                        description: NamespaceOnly places a Namespace without its content.
                        type: string
                        enum: [NamespaceWithResources, NamespaceOnly]
                policy:
                  description: Which members get the objects. Without it, all do.
                  type: object
                  properties:
                    placementType:
                      description: Every member that fits (the default), those in clusterNames, or the best numberOfClusters.
                      type: string
                      enum: [PickAll, PickFixed, PickN]
                    clusterNames:
                      description: For PickFixed. Their taints and labels do not count.
                      type: array
                      items: {type: string}
                    numberOfClusters: {type: integer, format: int32, minimum: 0, description: For PickN.}
                    tolerations:
                      description: A member is picked only if each of its taints matches one of these.
                      type: array
                      items:
                        type: object
                        properties:
                          key: {type: string, description: "With Exists, empty matches every key."}
                          operator: {type: string, enum: [Equal, Exists], description: The default is Equal.}
                          value: {type: string}
                          effect: {type: string, description: Empty matches every effect.}
                    affinity:
                      type: object
                      properties:
                        clusterAffinity:
                          type: object
                          properties:
                            requiredDuringSchedulingIgnoredDuringExecution:
                              type: object
                              properties:
                                clusterSelectorTerms:
                                  description: A member is picked only if it matches one of these.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      labelSelector:
                                        type: object
                                        x-kubernetes-map-type: atomic
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties: {type: string}
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              required: [key, operator]
                                              properties:
                                                key: {type: string}
                                                operator: {type: string}
                                                values: {type: array, items: {type: string}}
                                      propertySelector:
                                        description: Not supported. It makes the placement unscheduled.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      propertySorter:
                                        description: Has no effect, and gets a Warning Event.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                            preferredDuringSchedulingIgnoredDuringExecution:
                              description: For PickN, which prefers members by the sum of the weights that match.
                              type: array
                              items:
                                type: object
                                required: [weight, preference]
                                properties:
                                  weight: {type: integer, format: int32, minimum: -100, maximum: 100}
                                  preference:
                                    type: object
                                    properties:
                                      labelSelector:
                                        type: object
                                        x-kubernetes-map-type: atomic
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties: {type: string}
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              required: [key, operator]
                                              properties:
                                                key: {type: string}
                                                operator: {type: string}
                                                values: {type: array, items: {type: string}}
                                      propertySelector:
                                        description: Has no effect, and gets a Warning Event.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      propertySorter:
                                        description: Has no effect, and gets a Warning Event.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                    topologySpreadConstraints:
                      description: For PickN, which spreads its picks over the values of a label.
                      type: array
                      items:
                        type: object
                        required: [topologyKey]
                        properties:
                          topologyKey: {type: string, description: The label.}
                          maxSkew:
                            description: How many more picks one value may have than another. The default is 1.
                            type: integer
                            format: int32
                            minimum: 1
                          whenUnsatisfiable:
                            description: Whether to pick too few (the default) or to exceed maxSkew.
                            type: string
                            enum: [DoNotSchedule, ScheduleAnyway]
                strategy:
                  description: Has no effect, and gets a Warning Event. A change goes to all members at once.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                revisionHistoryLimit:
                  description: Has no effect, and gets a Warning Event. No history is kept.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                conditions:
                  description: ClusterResourcePlacement followed by Scheduled, WorkSynchronized, Applied and Available.
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
                selectedResources:
                  description: The first 5,000 objects that are placed.
                  type: array
                  items:
                    type: object
                    properties:
                      group: {type: string}
                      version: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                placementStatuses:
                  description: One entry for each member that is picked.
                  type: array
                  items:
                    type: object
                    properties:
                      clusterName: {type: string}
                      conditions:
                        description: Scheduled, WorkSynchronized, Applied and Available.
                        type: array
                        items:
                          type: object
                          required: [type, status]
                          properties:
                            type: {type: string}
                            status: {type: string, enum: ["True", "False", Unknown]}
                            reason: {type: string}
                            message: {type: string}
                            lastTransitionTime: {type: string, format: date-time}
                            observedGeneration: {type: integer, format: int64}
                      failedPlacements:
                        description: Objects that are not applied or not available there.
                        type: array
                        maxItems: 100
                        items:
                          type: object
                          properties:
                            group: {type: string}
                            version: {type: string}
                            kind: {type: string}
                            namespace: {type: string}
                            name: {type: string}
                            condition:
                              type: object
                              required: [type, status]
                              properties:
                                type: {type: string}
                                status: {type: string, enum: ["True", "False", Unknown]}
                                reason: {type: string}
                                message: {type: string}
                                lastTransitionTime: {type: string, format: date-time}
                                observedGeneration: {type: integer, format: int64}
