---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: crates.depot.example.com
spec:
  group: depot.example.com
  names:
    kind: Crate
    listKind: CrateList
    plural: crates
    singular: crate
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            properties:
              ending:
                description: 'How each reconcile ends: error, terminal, panic or later.'
                type: string
              from:
                description: A Secret, whose entry `text` goes in each of them.
                type: string
              slots:
                description: How many ConfigMaps it has.
                format: int32
                type: integer
            type: object
          status:
            properties:
              namespaceUID:
                description: The namespace's UID, from the API reader.
                type: string
              observedGeneration:
                format: int64
                type: integer
              resource:
                description: Its own resource, from the RESTMapper.
                type: string
              scale:
                description: The replicas of its scale subresource.
                format: int32
                type: integer
              slots:
                description: The ConfigMaps that the index has for it.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.slots
        statusReplicasPath: .status.slots
      status: {}
  - name: v2
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            properties:
              ending:
                type: string
              from:
                type: string
              size:
                description: What v1 calls slots.
                format: int32
                type: integer
            type: object
          status:
            properties:
              namespaceUID:
                description: The namespace's UID, from the API reader.
                type: string
              observedGeneration:
                format: int64
                type: integer
              resource:
                description: Its own resource, from the RESTMapper.
                type: string
              scale:
                description: The replicas of its scale subresource.
                format: int32
                type: integer
              slots:
                description: The ConfigMaps that the index has for it.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
