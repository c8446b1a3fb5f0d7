# For the member: the Secret that controller.yaml names. Fill in the hub's address and authority,
# and a token of the MemberCluster's identity.
apiVersion: v1
kind: Namespace
metadata: {name: fleet-system}
---
apiVersion: v1
kind: Secret
metadata: {name: hub-kubeconfig, namespace: fleet-system}
stringData:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: hub
    contexts: [{name: hub, context: {cluster: hub, user: agent}}]
    clusters: [{name: hub, cluster: {server: "HUB_URL", certificate-authority-data: "HUB_CA"}}]
    users: [{name: agent, user: {token: "HUB_TOKEN"}}]
