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
    # Each cluster that uses the service needs a name of its own.
    cluster: demo
  allowedHosts:
    - http://127.0.0.1:8099
  # This takes no grant on Secrets.
  secrets:
    token: {namespace: default, name: uptime-api, key: token}
  grants:
    - apiGroups: [uptime.example.com]
      resources: [monitors, monitors/status]
      verbs: [get, list, watch, patch]
    # For the Warning that a Monitor gets if the plugin cannot parse it.
    - apiGroups: [""]
      resources: [events]
      verbs: [create, patch]
