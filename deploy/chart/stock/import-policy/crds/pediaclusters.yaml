apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pediaclusters.cluster.clusterpedia.io
spec:
  group: cluster.clusterpedia.io
  scope: Cluster
  names:
    kind: PediaCluster
    plural: pediaclusters
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: APIServer, type: string, jsonPath: .spec.apiserver}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A cluster for Clusterpedia to sync from, with the credentials to reach it.
          type: object
          properties:
            spec:
              type: object
              properties:
                apiserver:
                  description: The URL of the cluster's API server.
                  type: string
                kubeconfig:
                  description: A whole kubeconfig, in base64.
                  type: string
                  format: byte
                caData:
                  description: The certificates to trust, as PEM in base64.
                  type: string
                  format: byte
                tokenData:
                  description: A bearer token, in base64.
                  type: string
                  format: byte
                certData:
                  description: A client certificate, as PEM in base64.
                  type: string
                  format: byte
                keyData:
                  description: That certificate's private key, as PEM in base64.
                  type: string
                  format: byte
                authenticationFrom:
                  description: Credentials that Clusterpedia reads from Secrets, in place of the fields that hold them.
                  type: object
                  properties:
                    kubeconfig:
                      type: object
                      required: [name, key]
                      properties: {name: {type: string}, key: {type: string}}
                    ca:
                      type: object
                      required: [name, key]
                      properties: {name: {type: string}, key: {type: string}}
                    token:
                      type: object
                      required: [name, key]
                      properties: {name: {type: string}, key: {type: string}}
                    cert:
                      type: object
                      required: [name, key]
                      properties: {name: {type: string}, key: {type: string}}
                    key:
                      type: object
                      required: [name, key]
                      properties: {name: {type: string}, key: {type: string}}
                syncResources:
                  description: What to sync from the cluster.
                  type: array
                  items:
                    type: object
                    required: [resources]
                    properties:
                      group: {type: string}
                      versions:
                        type: array
                        items: {type: string}
                      resources:
                        type: array
                        minItems: 1
                        items: {type: string}
                      eventsInvolvedResources:
                        type: array
                        items: {type: string}
                syncAllCustomResources:
                  description: Sync every custom resource as well.
                  type: boolean
                syncResourcesRefName:
                  description: A shared list of resources to sync as well.
                  type: string
                shardingName:
                  description: Which of Clusterpedia's shards syncs this cluster.
                  type: string
            status:
              description: Written by Clusterpedia, and never by this plugin.
              type: object
              x-kubernetes-preserve-unknown-fields: true
