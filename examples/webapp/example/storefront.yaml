# In the old version, and with no host.
apiVersion: web.example.com/v1
kind: WebApp
metadata:
  name: storefront
  namespace: default
spec:
  image: registry.example.com/storefront:1.4
  size: 2
