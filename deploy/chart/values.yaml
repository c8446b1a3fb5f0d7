# One leads. The others compile and sync, and take over when it goes. A controller with `shards` runs on all of them.
replicaCount: 2

image:
  # Where `make image` has pushed it.
  repository: pintle
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The stock plugins, by their folders in stock/. All are off until switched on:
#
#   plugins:
#     namespace:
#       enabled: true
#       crds: true      # false if the original project's CRDs are installed
#       rbac: true      # false to have no account made for it, and to give it its rights yourself
#       config: {sourceNamespace: shared}
#
# Each key of `config` replaces that key in the plugin's manifest. Any other field of a Controller's
# spec, such as `grants`, `shards` or `suspend`, replaces that field. A change reaches the running
# pods through a ConfigMap, with no restart.
plugins: {}

# Run only the Controller objects whose labels match, such as "team=storage". Empty: all of them.
controllerSelector: ""

# Whose signatures a component needs. Empty: none. See docs/signatures.md.
#
#   trustPolicy:
#     repositories:
#       - match: registry.example.com/team/*
#         keys: {release: PUBLIC-KEY-IN-PEM}
#         identities: [{issuer: "https://token.actions.githubusercontent.com", subject: "https://github.com/team/*"}]
trustPolicy: {}

# Lets teams run NamespacedControllers, each as a ServiceAccount of its own namespace. For that the host
# may impersonate every ServiceAccount. docs/tenants.md has the caps and their defaults.
tenants:
  enabled: false
  # For each namespace, such as {workers: 8, allowedHosts: ["https://*.example.com"]}.
  caps: {}
  # Other caps for some namespaces, such as {storage: {memory: 4Gi}}.
  namespaces: {}

# Serves plugins' admission and conversion webhooks. Whoever may write a Controller can then change any object as it is
# written. See docs/webhooks.md.
webhooks:
  enabled: false
  port: 9443
  # A Secret in the release's namespace that cert-manager keeps, for RELEASE-webhook.NAMESPACE.svc.
  # Empty: the host makes and renews its own certificate.
  certSecret: ""

leaderElection:
  enabled: true
  # The Lease's name, in the release's namespace. Empty: the release's full name.
  id: ""
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s
  # With rbac.create, gives requests for the Lease the priority level leader-election.
  flowSchema: true

log:
  level: info
  format: json

metrics:
  enabled: true
  port: 8080
  serviceMonitor:
    # Needs the Prometheus Operator's CRDs.
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    # The alerts of monitoring/alerts.yaml. Needs the Prometheus Operator's CRDs.
    enabled: false
    labels: {}
    # Picks this release's series, such as job="pintle". Empty: the labels that the ServiceMonitor gives them.
    selector: ""
  dashboard:
    # monitoring/dashboard.json in a ConfigMap, with the label that Grafana's sidecar looks for.
    enabled: false
    labels: {grafana_dashboard: "1"}
    # Empty: the release's.
    namespace: ""

healthProbe:
  port: 8081

crds:
  # Pintle's own CRDs, upgraded with the release. Only one release in a cluster can own them.
  install: true
  # Leave all CRDs, and so their objects, in place on uninstall. Argo CD does not prune them either.
  keep: true

rbac:
  create: true
  # Give the host the rules of every ClusterRole that `pintle rbac` has labelled for it.
  aggregate: true

serviceAccount:
  create: true
  # Empty: the release's full name.
  name: ""
  annotations: {}

podDisruptionBudget:
  # Made only for two replicas or more.
  enabled: true
  maxUnavailable: 1

# Memory grows with the cached objects, and with guests' calls and compiles, which may take 3/4 of a limit.
resources:
  requests: {cpu: 100m, memory: 128Mi}

# The volume for compiled code and pulled components. It outlasts a container's restart.
cacheVolume:
  emptyDir: {}

# On OpenShift the three IDs are left out, unless you change them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# 30 s for reconciles in flight, and time to release the Lease.
terminationGracePeriodSeconds: 40

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty: replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []

# More flags for `pintle run`. They come last, so they replace the chart's own.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
