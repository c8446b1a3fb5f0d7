# Written by `pintle build` from the types of webapp. To edit it by hand, remove this line.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webapps.web.example.com
spec:
  group: web.example.com
  names:
    kind: WebApp
    listKind: WebAppList
    plural: webapps
    singular: webapp
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.host
      name: Host
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A web application. Use v2 for new ones.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              host:
                description: >-
                  The DNS name that it answers to. NAME.NAMESPACE and the operator's domain if
                  left out.
                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                type: string
              image:
                description: The container's image, with a tag that does not move.
                maxLength: 512
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: pin the image
                  rule: "!self.endsWith(':latest')"
              size:
                default: 1
                description: How many Pods serve it.
                maximum: 100
                minimum: 0
                type: integer
            required:
            - image
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.route.host
      name: Host
      type: string
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v2
    schema:
      openAPIV3Schema:
        description: "A web application: its Pods, their Service, and an Ingress."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              image:
                description: The container's image, with a tag that does not move.
                maxLength: 512
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: pin the image
                  rule: "!self.endsWith(':latest')"
              replicas:
                default: 1
                description: How many Pods serve it.
                maximum: 100
                minimum: 0
                type: integer
              route:
                description: How requests reach it.
                properties:
                  host:
                    description: >-
                      The DNS name that it answers to. NAME.NAMESPACE and the operator's domain if
                      left out.
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                type: object
            required:
            - image
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
