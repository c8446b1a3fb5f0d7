apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllers.pintle.dev
spec:
  group: pintle.dev
  names:
    categories:
    - pintle
    kind: Controller
    listKind: ControllerList
    plural: controllers
    singular: controller
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - description: The newest generation.
      jsonPath: .metadata.generation
      name: Wanted
      type: integer
    - description: The generation that runs.
      jsonPath: .status.running.generation
      name: Running
      type: integer
    - jsonPath: .status.degraded.keys
      name: Failing
      type: integer
    - jsonPath: .status.degraded.cause
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.running.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A WebAssembly reconciler for a Pintle host to run. Whoever may write one can
          use all of the host's RBAC.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: What to run, and what it may do.
            properties:
              admission:
                description: >-
                  The requests to the API server that the plugin's hooks judge. Narrowing takes
                  effect at once.
                items:
                  properties:
                    apiGroups:
                      description: "\"\" is the core group. \"*\" is every group but pintle.dev and those of access reviews."
                      items:
                        type: string
                      minItems: 1
                      type: array
                    failurePolicy:
                      description: What becomes of a request if the hook fails. Fail if left out.
                      enum:
                      - Fail
                      - Ignore
                      type: string
                    mutate:
                      description: >-
                        Whether the plugin may change the objects, beside refusing them. False if left
                        out.
                      type: boolean
                    namespaces:
                      description: >-
                        Only in these namespaces. If left out, everywhere but in the host's own,
                        kube-system and kube-node-lease.
                      items:
                        type: string
                      type: array
                    operations:
                      description: CREATE, UPDATE, DELETE and CONNECT, or "*".
                      items:
                        enum:
                        - CREATE
                        - UPDATE
                        - DELETE
                        - CONNECT
                        - "*"
                        type: string
                      minItems: 1
                      type: array
                    resources:
                      description: Plural names such as deployments or deployments/scale, or "*".
                      items:
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    timeout:
                      description: How long the hook may take, from 1ms to 30s. 10s if left out.
                      pattern: ^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$
                      type: string
                  required:
                  - apiGroups
                  - resources
                  - operations
                  type: object
                maxItems: 64
                type: array
              allowedHosts:
                description: >-
                  Where the reconciler may send HTTP, each as [SCHEME://][*.]HOST[:PORT].
                  Narrowing takes effect at once.
                items:
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              canary:
                description: >-
                  Tries each new version on a share of the keys, and then promotes it or rolls it
                  back.
                properties:
                  duration:
                    description: How long it has them before it is promoted, from 1s to 168h. 5m if left out.
                    pattern: ^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$
                    type: string
                  maxFailedKeys:
                    description: On how many keys it may fail where the old version does not. 0 if left out.
                    maximum: 10000
                    minimum: 0
                    type: integer
                  minKeys:
                    description: How many keys must have passed by then, or the share is widened. 3 if left out.
                    maximum: 10000
                    minimum: 1
                    type: integer
                  percent:
                    description: The share of the keys. 10 if left out.
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
              clusters:
                additionalProperties:
                  maxProperties: 1
                  minProperties: 1
                  properties:
                    kubeconfig:
                      description: >-
                        The path of a kubeconfig. For manifest files only; the host refuses it in an
                        object.
                      type: string
                    secret:
                      description: A Secret's entry that holds a kubeconfig with inline credentials, and no exec.
                      properties:
                        key:
                          description: The entry's key.
                          minLength: 1
                          type: string
                        name:
                          description: The Secret's name.
                          minLength: 1
                          type: string
                        namespace:
                          description: The Secret's namespace.
                          minLength: 1
                          type: string
                      required:
                      - namespace
                      - name
                      - key
                      type: object
                  type: object
                description: Other clusters, by the names that the reconciler and the grants use.
                type: object
              config:
                description: The reconciler's own settings, which it checks itself.
                x-kubernetes-preserve-unknown-fields: true
              conversion:
                description: The CustomResourceDefinitions whose versions the plugin converts, by name.
                items:
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              grants:
                description: >-
                  All that the components may read and write, as RBAC rules. Narrowing takes
                  effect at once.
                items:
                  properties:
                    apiGroups:
                      description: "\"\" is the core group. \"*\" is every group but pintle.dev."
                      items:
                        type: string
                      minItems: 1
                      type: array
                    cluster:
                      description: One of spec.clusters. The host's own cluster if left out.
                      type: string
                    namespaces:
                      description: Only in these namespaces. Everywhere if left out.
                      items:
                        type: string
                      type: array
                    resourceNames:
                      description: Only objects of these names. Every name if left out.
                      items:
                        type: string
                      type: array
                    resources:
                      description: Plural names such as deployments or deployments/status, or "*".
                      items:
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    verbs:
                      description: Such as get, list, watch, create, update, patch and delete, or "*".
                      items:
                        type: string
                      minItems: 1
                      type: array
                  required:
                  - apiGroups
                  - resources
                  - verbs
                  type: object
                type: array
              lease:
                description: >-
                  A Lease that it must hold to reconcile, such as that of an operator that it
                  replaces. It takes effect at once.
                properties:
                  name:
                    description: The Lease's name.
                    minLength: 1
                    type: string
                  namespace:
                    description: The Lease's namespace.
                    minLength: 1
                    type: string
                required:
                - namespace
                - name
                type: object
              limits:
                description: What the components may use.
                properties:
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The memory of one instance, from 1Mi to 4Gi. 64Mi if left out.
                    minimum: 0
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: The time of one call, from 1ms to 1h. 30s if left out.
                    pattern: ^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$
                    type: string
                  writesPerMinute:
                    description: >-
                      How many writes the controller may send. More wait their turn. No limit if left
                      out.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                type: object
              predicates:
                description: >-
                  Filters on the events that wake the reconciler, beside its own. The first "no"
                  ends an event.
                items:
                  properties:
                    builtin:
                      description: A predicate that the host has itself.
                      enum:
                      - generation-changed
                      - resource-version-changed
                      - labels-changed
                      - annotations-changed
                      - label-selector
                      - all
                      - any
                      - not
                      type: string
                    component:
                      description: "For oci: the file name of one of its components. A package's reconciler if left out."
                      minLength: 1
                      type: string
                    config:
                      description: The predicate's own settings.
                      x-kubernetes-preserve-unknown-fields: true
                    configMap:
                      description: An entry of a ConfigMap's binaryData. A change to it swaps the component.
                      properties:
                        key:
                          description: The entry's key.
                          minLength: 1
                          type: string
                        name:
                          description: The ConfigMap's name.
                          minLength: 1
                          type: string
                        namespace:
                          description: The ConfigMap's namespace.
                          minLength: 1
                          type: string
                      required:
                      - namespace
                      - name
                      - key
                      type: object
                    file:
                      description: A file within the host's plugin directories. A change to it swaps the component.
                      minLength: 1
                      type: string
                    kinds:
                      description: The kinds whose events it judges.
                      items:
                        properties:
                          group:
                            description: An API group, "" for the core one, or "*".
                            type: string
                          kind:
                            description: A kind, or "*".
                            minLength: 1
                            type: string
                          version:
                            description: Any version if left out.
                            type: string
                        required:
                        - group
                        - kind
                        type: object
                      minItems: 1
                      type: array
                    oci:
                      description: An OCI reference. A tag is resolved once for each generation.
                      minLength: 1
                      type: string
                    pullSecret:
                      description: A Secret of type kubernetes.io/dockerconfigjson, for oci.
                      properties:
                        name:
                          description: The Secret's name.
                          minLength: 1
                          type: string
                        namespace:
                          description: The Secret's namespace.
                          minLength: 1
                          type: string
                      required:
                      - namespace
                      - name
                      type: object
                  required:
                  - kinds
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of builtin, file, oci and configMap
                    rule: "[has(self.builtin), has(self.file), has(self.oci), has(self.configMap)].exists_one(given, given)"
                  - message: pullSecret goes only with oci
                    rule: has(self.oci) || !has(self.pullSecret)
                  - message: component goes only with oci
                    rule: has(self.oci) || !has(self.component)
                maxItems: 64
                type: array
              reconciler:
                description: Where the reconciler's component is.
                properties:
                  component:
                    description: "For oci: the file name of one of its components. A package's reconciler if left out."
                    minLength: 1
                    type: string
                  configMap:
                    description: An entry of a ConfigMap's binaryData. A change to it swaps the component.
                    properties:
                      key:
                        description: The entry's key.
                        minLength: 1
                        type: string
                      name:
                        description: The ConfigMap's name.
                        minLength: 1
                        type: string
                      namespace:
                        description: The ConfigMap's namespace.
                        minLength: 1
                        type: string
                    required:
                    - namespace
                    - name
                    - key
                    type: object
                  file:
                    description: A file within the host's plugin directories. A change to it swaps the component.
                    minLength: 1
                    type: string
                  oci:
                    description: An OCI reference. A tag is resolved once for each generation.
                    minLength: 1
                    type: string
                  pullSecret:
                    description: A Secret of type kubernetes.io/dockerconfigjson, for oci.
                    properties:
                      name:
                        description: The Secret's name.
                        minLength: 1
                        type: string
                      namespace:
                        description: The Secret's namespace.
                        minLength: 1
                        type: string
                    required:
                    - namespace
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of file, oci and configMap
                  rule: "[has(self.file), has(self.oci), has(self.configMap)].exists_one(given, given)"
                - message: pullSecret goes only with oci
                  rule: has(self.oci) || !has(self.pullSecret)
                - message: component goes only with oci
                  rule: has(self.oci) || !has(self.component)
              secrets:
                additionalProperties:
                  properties:
                    key:
                      description: The entry's key.
                      minLength: 1
                      type: string
                    name:
                      description: The Secret's name.
                      minLength: 1
                      type: string
                    namespace:
                      description: The Secret's namespace.
                      minLength: 1
                      type: string
                  required:
                  - namespace
                  - name
                  - key
                  type: object
                description: >-
                  Entries of Secrets that the components may read with no grant, by the names
                  that they use.
                maxProperties: 64
                type: object
              serviceAccount:
                description: >-
                  The account that its requests go out as, in the host's own cluster. The host's
                  own if left out.
                properties:
                  name:
                    description: The ServiceAccount's name.
                    minLength: 1
                    type: string
                  namespace:
                    description: The ServiceAccount's namespace.
                    minLength: 1
                    type: string
                required:
                - namespace
                - name
                type: object
              shards:
                description: >-
                  How many shards the keys are hashed into. The replicas share the shards. With
                  1, the default, the leader runs all keys.
                maximum: 64
                minimum: 1
                type: integer
              suspend:
                description: >-
                  Stops reconciles at once. Events are still queued, and are dealt with on
                  resuming.
                type: boolean
              workers:
                description: How many keys each replica may reconcile at once. 4 if left out.
                maximum: 256
                minimum: 1
                type: integer
            required:
            - reconciler
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the leading host has made of the spec.
            properties:
              canary:
                description: >-
                  How the wanted version's canary stands, or how it ended. Every host takes a
                  verdict from here.
                properties:
                  digest:
                    description: The SHA-256 of its reconciler.
                    type: string
                  id:
                    description: A hash of the spec and the components that it is about.
                    type: string
                  keys:
                    description: The keys that it ran, once it has ended.
                    properties:
                      excused:
                        description: They failed on both versions.
                        type: integer
                      failed:
                        description: They failed, and then succeeded on the old version.
                        type: integer
                      passed:
                        description: They succeeded.
                        type: integer
                    type: object
                  message:
                    description: The same for people.
                    type: string
                  percent:
                    description: Its share of the keys.
                    type: integer
                  phase:
                    description: Waiting, Running, Promoted or RolledBack.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: "One of three is true. Ready: this generation runs. Reconciling: it is on its way. Stalled: it cannot run until something is fixed. Degraded is apart from them: some keys keep failing."
                items:
                  properties:
                    lastTransitionTime:
                      description: When its status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The same for people.
                      type: string
                    observedGeneration:
                      description: The generation that it speaks of.
                      format: int64
                      type: integer
                    reason:
                      description: One word for the controller's state.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or Degraded.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              contender:
                description: >-
                  Another that selects it too. That one takes over, unless the first removes this
                  in time.
                type: string
              degraded:
                description: The keys that have been failing for a while.
                properties:
                  cause:
                    description: Their commonest reason, or Crashed, TimedOut or Failed.
                    type: string
                  keys:
                    description: How many there are.
                    type: integer
                  total:
                    description: Whether every reconcile of the running version has failed.
                    type: boolean
                type: object
              fights:
                description: Up to ten objects that the controller keeps putting back as they were.
                items:
                  properties:
                    field:
                      description: Left out if the fight is over whether the object exists.
                      type: string
                    object:
                      description: Its kind, namespace and name.
                      type: string
                    rival:
                      description: The other party's field manager, if that can be known.
                      type: string
                  type: object
                type: array
              installation:
                description: The one installation that runs it.
                type: string
              lastGood:
                description: >-
                  The newest version that has run. A host falls back to it when the wanted one
                  cannot.
                properties:
                  digest:
                    description: The SHA-256 of its reconciler.
                    type: string
                  generation:
                    description: The generation of its spec.
                    format: int64
                    type: integer
                  predicateDigests:
                    description: The same for each predicate that is not built in, in order.
                    items:
                      type: string
                    type: array
                  spec:
                    description: That generation's spec, with its defaults.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              observedGeneration:
                description: The generation that the conditions speak of.
                format: int64
                type: integer
              running:
                description: The version that serves.
                properties:
                  digest:
                    description: The SHA-256 of its reconciler.
                    type: string
                  generation:
                    description: The generation of its spec.
                    format: int64
                    type: integer
                  predicateDigests:
                    description: The same for each predicate that is not built in, in order.
                    items:
                      type: string
                    type: array
                type: object
              signatures:
                description: Under a trust policy, who signed that version's components.
                items:
                  properties:
                    artifact:
                      description: That of the signed artifact which holds it.
                      type: string
                    component:
                      description: The SHA-256 of a component.
                      type: string
                    signer:
                      description: The policy's name for a key, or a subject and its issuer.
                      type: string
                  required:
                  - component
                  - artifact
                  - signer
                  type: object
                type: array
              wanted:
                description: >-
                  What the newest generation's sources came to. Every host takes a tag's digest
                  from here.
                properties:
                  digest:
                    description: The SHA-256 of its reconciler.
                    type: string
                  generation:
                    description: The generation of its spec.
                    format: int64
                    type: integer
                  predicateDigests:
                    description: The same for each predicate that is not built in, in order.
                    items:
                      type: string
                    type: array
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
