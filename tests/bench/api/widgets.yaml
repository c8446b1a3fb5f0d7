apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.bench.pintle.dev
spec:
  group: bench.pintle.dev
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                image: {type: string}
                replicas: {type: integer}
                selector: {type: object, additionalProperties: {type: string}}
                env:
                  type: array
                  items: {type: object, properties: {name: {type: string}, value: {type: string}}}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                configMap: {type: string}
