# The plugin supports none of these kinds. They are served so that it can refuse the placements that they
# concern, which would otherwise go ahead without them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceoverrides.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names: {kind: ClusterResourceOverride, plural: clusterresourceoverrides, categories: [fleet, fleet-placement]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          description: Not supported. A placement that this concerns is refused.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - {name: v1alpha1, served: true, storage: false, schema: *schema}
    - {name: v1, served: true, storage: false, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceoverrides.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names: {kind: ResourceOverride, plural: resourceoverrides, categories: [fleet, fleet-placement]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          description: Not supported. A placement that this concerns is refused.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - {name: v1alpha1, served: true, storage: false, schema: *schema}
    - {name: v1, served: true, storage: false, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceenvelopes.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names: {kind: ClusterResourceEnvelope, plural: clusterresourceenvelopes, categories: [fleet, fleet-placement]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          description: Not supported. A placement that this concerns is refused.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - {name: v1, served: true, storage: false, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceenvelopes.placement.kubernetes-fleet.io
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names: {kind: ResourceEnvelope, plural: resourceenvelopes, categories: [fleet, fleet-placement]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          description: Not supported. A placement that this concerns is refused.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - {name: v1, served: true, storage: false, schema: *schema}
