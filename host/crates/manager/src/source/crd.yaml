apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllers.pintle.dev
spec:
  group: pintle.dev
  names:
    kind: Controller
    listKind: ControllerList
    plural: controllers
    singular: controller
    categories: [pintle]
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Wanted, type: integer, jsonPath: .metadata.generation, description: The newest generation.}
        - {name: Running, type: integer, jsonPath: .status.running.generation, description: The generation that runs.}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Digest, type: string, priority: 1, jsonPath: .status.running.digest}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: >-
            A WebAssembly reconciler for a Pintle host to run. Whoever may write one can use all of the host's RBAC.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              description: What to run, and what it may do.
              type: object
              required: [reconciler]
              properties:
                reconciler:
                  description: Where the reconciler's component is.
                  type: object
                  x-kubernetes-validations:
                    - rule: "[has(self.file), has(self.oci), has(self.configMap)].exists_one(given, given)"
                      message: give exactly one of file, oci and configMap
                    - rule: "has(self.oci) || !has(self.pullSecret)"
                      message: pullSecret goes only with oci
                  properties:
                    file:
                      description: A file within the host's plugin directories. A change to it swaps the component.
                      type: string
                      minLength: 1
                    oci:
                      description: An OCI reference. A tag is resolved once for each generation.
                      type: string
                      minLength: 1
                    pullSecret:
                      description: A Secret of type kubernetes.io/dockerconfigjson, for oci.
                      type: object
                      required: [namespace, name]
                      properties:
                        namespace: {description: The Secret's namespace., type: string, minLength: 1}
                        name: {description: The Secret's name., type: string, minLength: 1}
                    configMap:
                      description: An entry of a ConfigMap's binaryData. A change to it swaps the component.
                      type: object
                      required: [namespace, name, key]
                      properties:
                        namespace: {description: The ConfigMap's namespace., type: string, minLength: 1}
                        name: {description: The ConfigMap's name., type: string, minLength: 1}
                        key: {description: The entry's key., type: string, minLength: 1}
                config:
                  description: The reconciler's own settings, which it checks itself.
                  x-kubernetes-preserve-unknown-fields: true
                predicates:
                  description: Filters on the events that wake the reconciler, beside its own. The first "no" ends an event.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [kinds]
                    x-kubernetes-validations:
                      - rule: "[has(self.builtin), has(self.file), has(self.oci), has(self.configMap)].exists_one(given, given)"
                        message: give exactly one of builtin, file, oci and configMap
                      - rule: "has(self.oci) || !has(self.pullSecret)"
                        message: pullSecret goes only with oci
                    properties:
                      builtin:
                        description: A predicate that the host has itself.
                        type: string
                        enum:
                          - generation-changed
                          - resource-version-changed
                          - labels-changed
                          - annotations-changed
                          - label-selector
                          - all
                          - any
                          - not
                      file:
                        description: A file within the host's plugin directories. A change to it swaps the component.
                        type: string
                        minLength: 1
                      oci:
                        description: An OCI reference. A tag is resolved once for each generation.
                        type: string
                        minLength: 1
                      pullSecret:
                        description: A Secret of type kubernetes.io/dockerconfigjson, for oci.
                        type: object
                        required: [namespace, name]
                        properties:
                          namespace: {description: The Secret's namespace., type: string, minLength: 1}
                          name: {description: The Secret's name., type: string, minLength: 1}
                      configMap:
                        description: An entry of a ConfigMap's binaryData. A change to it swaps the component.
                        type: object
                        required: [namespace, name, key]
                        properties:
                          namespace: {description: The ConfigMap's namespace., type: string, minLength: 1}
                          name: {description: The ConfigMap's name., type: string, minLength: 1}
                          key: {description: The entry's key., type: string, minLength: 1}
                      kinds:
                        description: The kinds whose events it judges.
                        type: array
                        minItems: 1
                        items:
                          type: object
                          required: [group, kind]
                          properties:
                            group: {description: 'An API group, "" for the core one, or "*".', type: string}
                            version: {description: Any version if left out., type: string}
                            kind: {description: 'A kind, or "*".', type: string, minLength: 1}
                      config:
                        description: The predicate's own settings.
                        x-kubernetes-preserve-unknown-fields: true
                grants:
                  description: All that the components may read and write, as RBAC rules. Narrowing takes effect at once.
                  type: array
                  items:
                    type: object
                    required: [apiGroups, resources, verbs]
                    properties:
                      apiGroups:
                        description: '"" is the core group. "*" is every group but pintle.dev.'
                        type: array
                        minItems: 1
                        items: {type: string}
                      resources:
                        description: Plural names such as deployments or deployments/status, or "*".
                        type: array
                        minItems: 1
                        items: {type: string, minLength: 1}
                      verbs:
                        description: Such as get, list, watch, create, update, patch and delete, or "*".
                        type: array
                        minItems: 1
                        items: {type: string}
                      resourceNames:
                        description: Only objects of these names. Every name if left out.
                        type: array
                        items: {type: string}
                      namespaces:
                        description: Only in these namespaces. Everywhere if left out.
                        type: array
                        items: {type: string}
                      cluster:
                        description: One of spec.clusters. The host's own cluster if left out.
                        type: string
                secrets:
                  description: Entries of Secrets that the components may read with no grant, by the names that they use.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: object
                    required: [namespace, name, key]
                    properties:
                      namespace: {description: The Secret's namespace., type: string, minLength: 1}
                      name: {description: The Secret's name., type: string, minLength: 1}
                      key: {description: The entry's key., type: string, minLength: 1}
                allowedHosts:
                  description: >-
                    Where the reconciler may send HTTP, each as [SCHEME://][*.]HOST[:PORT]. Narrowing takes effect at once.
                  type: array
                  maxItems: 256
                  items: {type: string, minLength: 1}
                clusters:
                  description: Other clusters, by the names that the reconciler and the grants use.
                  type: object
                  additionalProperties:
                    type: object
                    minProperties: 1
                    maxProperties: 1
                    properties:
                      kubeconfig:
                        description: The path of a kubeconfig. For manifest files only; the host refuses it in an object.
                        type: string
                      secret:
                        description: A Secret's entry that holds a kubeconfig with inline credentials, and no exec.
                        type: object
                        required: [namespace, name, key]
                        properties:
                          namespace: {description: The Secret's namespace., type: string, minLength: 1}
                          name: {description: The Secret's name., type: string, minLength: 1}
                          key: {description: The entry's key., type: string, minLength: 1}
                workers:
                  description: How many keys may be reconciled at once. 4 if left out.
                  type: integer
                  minimum: 1
                  maximum: 256
                limits:
                  description: What the components may use.
                  type: object
                  properties:
                    memory:
                      description: The memory of one instance, from 1Mi to 4Gi. 64Mi if left out.
                      x-kubernetes-int-or-string: true
                      anyOf: [{type: integer}, {type: string}]
                      minimum: 0
                      pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                    timeout:
                      description: The time of one call, from 1ms to 1h. 30s if left out.
                      type: string
                      pattern: '^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$'
                    writesPerMinute:
                      description: How many writes the controller may send. More wait their turn. No limit if left out.
                      type: integer
                      minimum: 1
                      maximum: 1000000
                canary:
                  description: Tries each new version on a share of the keys, and then promotes it or rolls it back.
                  type: object
                  properties:
                    percent:
                      description: The share of the keys. 10 if left out.
                      type: integer
                      minimum: 1
                      maximum: 100
                    duration:
                      description: How long it has them before it is promoted, from 1s to 168h. 5m if left out.
                      type: string
                      pattern: '^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$'
                    minKeys:
                      description: How many keys must have passed by then, or the share is widened. 3 if left out.
                      type: integer
                      minimum: 1
                      maximum: 10000
                    maxFailedKeys:
                      description: On how many keys it may fail where the old version does not. 0 if left out.
                      type: integer
                      minimum: 0
                      maximum: 10000
                suspend:
                  description: Stops reconciles at once. Events are still queued, and are dealt with on resuming.
                  type: boolean
            status:
              description: What the leading host has made of the spec.
              type: object
              default: {observedGeneration: 0}
              properties:
                observedGeneration:
                  description: The generation that the conditions speak of.
                  type: integer
                  format: int64
                conditions:
                  description: >-
                    One of three is true. Ready: this generation runs. Reconciling: it is on its way. Stalled: it
                    cannot run until something is mended.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {description: "Ready, Reconciling or Stalled.", type: string}
                      status: {description: Whether it holds., type: string, enum: ["True", "False", Unknown]}
                      reason: {description: One word for the controller's state., type: string}
                      message: {description: The same for people., type: string}
                      observedGeneration: {description: The generation that it speaks of., type: integer, format: int64}
                      lastTransitionTime: {description: When its status last changed., type: string, format: date-time}
                wanted:
                  description: What the newest generation's sources came to. Every host takes a tag's digest from here.
                  type: object
                  properties:
                    generation: {description: The generation of its spec., type: integer, format: int64}
                    digest: {description: The SHA-256 of its reconciler., type: string}
                    predicateDigests:
                      description: The same for each predicate that is not built in, in order.
                      type: array
                      items: {type: string}
                running:
                  description: The version that serves.
                  type: object
                  properties:
                    generation: {description: The generation of its spec., type: integer, format: int64}
                    digest: {description: The SHA-256 of its reconciler., type: string}
                    predicateDigests:
                      description: The same for each predicate that is not built in, in order.
                      type: array
                      items: {type: string}
                canary:
                  description: How the wanted version's canary stands, or how it ended. Every host takes a verdict from here.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    id: {description: A hash of the spec and the components that it is about., type: string}
                    phase: {description: "Waiting, Running, Promoted or RolledBack.", type: string}
                    digest: {description: The SHA-256 of its reconciler., type: string}
                    percent: {description: Its share of the keys., type: integer}
                    message: {description: The same for people., type: string}
                    keys:
                      description: The keys that it ran, once it has ended.
                      type: object
                      properties:
                        passed: {description: They succeeded., type: integer}
                        failed: {description: "They failed, and then succeeded on the old version.", type: integer}
                        excused: {description: They failed on both versions., type: integer}
                fights:
                  description: Up to ten objects that the controller keeps putting back as they were.
                  type: array
                  items:
                    type: object
                    properties:
                      object: {description: "Its kind, namespace and name.", type: string}
                      field: {description: Left out if the fight is over whether the object exists., type: string}
                      rival: {description: "The other party's field manager, if that can be known.", type: string}
                lastGood:
                  description: The newest version that has run. A host falls back to it when the wanted one cannot.
                  type: object
                  properties:
                    generation: {description: The generation of its spec., type: integer, format: int64}
                    digest: {description: The SHA-256 of its reconciler., type: string}
                    predicateDigests:
                      description: The same for each predicate that is not built in, in order.
                      type: array
                      items: {type: string}
                    spec:
                      description: That generation's spec, with its defaults.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
