apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.cluster.kubernetes-fleet.io
spec:
  group: cluster.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: MemberCluster
    listKind: MemberClusterList
    plural: memberclusters
    singular: membercluster
    shortNames: [cluster]
    categories: [fleet, fleet-cluster]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Joined, type: string, jsonPath: '.status.conditions[?(@.type=="Joined")].status'}
        - {name: Healthy, type: string, jsonPath: '.status.conditions[?(@.type=="Healthy")].status'}
        - {name: Heartbeat, type: date, jsonPath: '.status.agentStatus[?(@.type=="MemberAgent")].lastReceivedHeartbeat'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: A cluster that objects can be placed on. It keeps them when this is deleted.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # It must fit in the name of the namespace fleet-member-NAME.
                name: {type: string, maxLength: 50, pattern: "^[a-z0-9-]+$"}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [identity]
              properties:
                identity:
                  description: Who the member's agent is on the hub, as a subject of a RoleBinding.
                  type: object
                  x-kubernetes-map-type: atomic
                  required: [kind, name]
                  properties:
                    kind: {type: string, description: "User, Group or ServiceAccount."}
                    name: {type: string}
                    namespace: {type: string, description: For a ServiceAccount.}
                    apiGroup: {type: string}
                heartbeatPeriodSeconds:
                  description: How often the agent reports. It does so at least every 240 seconds.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 600
                  default: 60
                taints:
                  description: Each keeps away the new placements that do not tolerate it, except for PickFixed.
                  type: array
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: {type: string}
                      value: {type: string}
                      effect: {type: string, enum: [NoSchedule]}
                deleteOptions:
                  description: Has no effect, since no check holds up a member's leaving.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                conditions:
                  description: Joined and Healthy, as the hub sees them.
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
                agentStatus:
                  description: What the member's agents report.
                  type: array
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string, description: The member-agent plugin is MemberAgent.}
                      lastReceivedHeartbeat: {type: string, format: date-time}
                      conditions:
                        type: array
                        items: *condition
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
