# Unknown fields of the spec are kept, so that the plugin can refuse them by name. Pruned, they would be
# ignored in silence.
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
    categories: [fleet, fleet-placement]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Scheduled, type: string, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].status'}
        - {name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementApplied")].status'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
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
              x-kubernetes-preserve-unknown-fields: true
              required: [resourceSelectors]
              properties:
                resourceSelectors:
                  description: What any of these matches is placed. A Namespace brings all that is in it.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [version, kind]
                    properties:
                      group: {type: string, description: Empty is the core group.}
                      version: {type: string}
                      kind: {type: string, description: A cluster-scoped kind.}
                      name: {type: string, description: Only the object of this name.}
                      labelSelector: &labels
                        description: Only those with these labels.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string}
                                values: {type: array, items: {type: string}}
                      selectionScope:
                        description: NamespaceWithResources (the default), or NamespaceOnly. Any other is refused.
                        type: string
                policy:
                  description: Which members get the objects. Without it, all do.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          key: {type: string, description: "With Exists, empty matches every key."}
                          operator: {type: string, enum: [Equal, Exists], description: The default is Equal.}
                          value: {type: string}
                          effect: {type: string, description: Empty matches every effect.}
                    affinity:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        clusterAffinity:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            requiredDuringSchedulingIgnoredDuringExecution:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                clusterSelectorTerms:
                                  description: A member is picked only if it matches one of these.
                                  type: array
                                  items: &term
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      labelSelector: *labels
                                      propertySelector: &refused
                                        description: Not supported. It is refused wherever it would count.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      propertySorter: *refused
                            preferredDuringSchedulingIgnoredDuringExecution:
                              description: For PickN, which prefers members by the sum of the weights that match.
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                required: [weight, preference]
                                properties:
                                  weight: {type: integer, format: int32, minimum: -100, maximum: 100}
                                  preference: *term
                    topologySpreadConstraints:
                      description: For PickN, which spreads its picks over the values of a label.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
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
                  description: How a change reaches the members.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type:
                      description: RollingUpdate (the default), or External, which holds every change back.
                      type: string
                    rollingUpdate:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        maxUnavailable:
                          description: How many members may be unavailable during a change. The default is 25%, rounded up.
                          x-kubernetes-int-or-string: true
                        maxSurge:
                          description: How many more members than the policy asks for may have the objects. The default is 25%.
                          x-kubernetes-int-or-string: true
                        unavailablePeriodSeconds:
                          description: How long to wait for objects whose availability cannot be told. The default is 60.
                          type: integer
                    applyStrategy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        type:
                          description: ReportDiff writes nothing. ClientSideApply and ServerSideApply both apply on the server.
                          type: string
                        whenToTakeOver:
                          description: For an object that a member has already. Always, IfNoDiff (the default) or Never.
                          type: string
                        allowCoOwnership: {type: boolean, description: Whether an object that has an owner may be taken over.}
                        whenToApply: {type: string, description: Always. IfNotDrifted is refused.}
                        comparisonOption: {type: string, description: PartialComparison. FullComparison is refused.}
                        serverSideApplyConfig:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            force: {type: boolean, description: "The agent always forces, so false is refused."}
                    deleteStrategy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        propagationPolicy:
                          description: What deleting the placement does to its objects. Delete (the default) or Abandon.
                          type: string
                    reportBackStrategy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        type: {type: string, description: Disabled. Mirror is refused.}
                        destination: {type: string}
                statusReportingScope: {type: string, description: ClusterScopeOnly. NamespaceAccessible is refused.}
                revisionHistoryLimit: {type: integer, format: int32, description: "Has no effect, since no history is kept."}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                conditions:
                  description: >-
                    ClusterResourcePlacement followed by Scheduled, RolloutStarted, WorkSynchronized, Applied,
                    Available, DiffReported or Pruned.
                  type: array
                  items: &condition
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
                  items: &entry {type: object, x-kubernetes-preserve-unknown-fields: true}
                placementStatuses:
                  description: One entry for each member that is picked.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      clusterName: {type: string}
                      conditions: {type: array, items: *condition}
                      failedPlacements:
                        description: Objects that are not applied, not available or not pruned there, each with a condition.
                        type: array
                        items: *entry
                      diffedPlacements:
                        description: Objects that are left as they are there, with the paths at which they differ.
                        type: array
                        items: *entry
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
