apiVersion: v1
kind: Secret
metadata:
  name: uptime-api
  namespace: default
stringData:
  token: open-sesame
---
apiVersion: uptime.example.com/v1
kind: Monitor
metadata:
  name: home
spec:
  url: https://shop.example.com
