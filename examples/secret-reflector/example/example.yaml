# shop gets a copy of the Secret. Label blog mail=yes, and it gets one too.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {mail: "yes"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: blog
---
apiVersion: v1
kind: Secret
metadata:
  name: smtp
  namespace: platform
  annotations:
    example.com/reflect-to: mail=yes
stringData:
  password: not-a-real-one
