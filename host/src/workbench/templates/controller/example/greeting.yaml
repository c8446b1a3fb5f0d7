apiVersion: example.com/v1
kind: Greeting
metadata:
  name: world
spec:
  who: world
