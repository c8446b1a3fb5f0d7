apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: uptime-monitor
spec:
  reconciler:
    file: uptime-monitor.wasm
  # The stand-in that example/service.py runs. For a real service, change both to its https:// URL.
  config:
    api: http://127.0.0.1:8099
  allowedHosts:
    - http://127.0.0.1:8099
  # This takes no grant on Secrets.
  secrets:
    token: {namespace: default, name: uptime-api, key: token}
  grants:
    - apiGroups: [uptime.example.com]
      resources: [monitors, monitors/status]
      verbs: [get, list, watch, patch]
