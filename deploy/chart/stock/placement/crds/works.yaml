apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: works.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: Work
    listKind: WorkList
    plural: works
    singular: work
    categories: [fleet, fleet-placement]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="Applied")].status'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: Objects for the member whose namespace this is in. Deleting it leaves them on the member.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                workload:
                  type: object
                  properties:
                    manifests:
                      description: Whole objects, in the order in which they are applied.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                applyStrategy:
                  description: As in a placement. The hub uses the annotation pintle.dev/apply-strategy instead.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                conditions:
                  description: Applied and Available, or DiffReported, for all manifests together.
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
                manifestConditions:
                  description: The same for each manifest, and Pruned for each object that is still to be deleted.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      identifier:
                        type: object
                        properties:
                          ordinal: {type: integer, description: The place of its manifest in the Work.}
                          resource: {type: string}
                          group: {type: string}
                          version: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                      conditions:
                        type: array
                        items: *condition
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
