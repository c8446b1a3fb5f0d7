apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: monitors.uptime.example.com
spec:
  group: uptime.example.com
  names: {kind: Monitor, plural: monitors}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: URL, type: string, jsonPath: .spec.url}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A page for the uptime service to check.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [url]
              properties:
                url: {description: The page., type: string}
                intervalSeconds: {description: How often to check it., type: integer, minimum: 1, maximum: 86400, default: 60}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
