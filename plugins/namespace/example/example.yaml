# team-a gets a copy of the ConfigMap. Label team-b tier=web, and it gets one too.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: {tier: web}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
---
apiVersion: configmanagement.gke.io/v1
kind: NamespaceSelector
metadata:
  name: web
spec:
  mode: dynamic
  selector:
    matchLabels: {tier: web}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-defaults
  namespace: platform
  annotations:
    configmanagement.gke.io/namespace-selector: web
data:
  timeout: 30s
