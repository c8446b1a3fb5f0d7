apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appliedworks.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: AppliedWork
    listKind: AppliedWorkList
    plural: appliedworks
    singular: appliedwork
    categories: [fleet, fleet-placement]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Work namespace, type: string, jsonPath: .spec.workNamespace}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: The agent's record of the objects that it placed for one Work.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [workName, workNamespace]
              properties:
                workName: {type: string, description: The Work on the hub.}
                workNamespace: {type: string, description: Its namespace there.}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                appliedResources:
                  type: array
                  items:
                    type: object
                    properties:
                      ordinal: {type: integer, description: The place of its manifest in the Work.}
                      resource: {type: string}
                      group: {type: string}
                      version: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      uid: {type: string, description: Absent unless the agent created the object.}
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
