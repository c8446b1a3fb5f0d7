{{- if .Values.rbac.create }}
{{- $account := include "pintle.hostAccount" . | fromYaml }}
{{- $host := printf "%s:host" (include "pintle.clusterName" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $host | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
rules:
  - apiGroups: [pintle.dev]
    resources: [controllers]
    verbs: [get, list, watch]
  - apiGroups: [pintle.dev]
    resources: [controllers/status]
    verbs: [patch]
  # The stock plugins' mirrors. One that is switched off has a mirror to delete.
  - apiGroups: [pintle.dev]
    resources: [controllers]
    resourceNames: {{ include "pintle.stockNames" . }}
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # These two tell when the served kinds change.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # And these, when an account's rights may have.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
{{- include "pintle.binding" (list . "" $host $account) }}
{{- if .Values.rbac.aggregate }}
{{- $plugins := printf "%s:plugins" (include "pintle.clusterName" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $plugins | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
# Kubernetes fills in the rules, from the ClusterRoles that `pintle rbac` prints.
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        pintle.dev/aggregate-to-host: "true"
{{- include "pintle.binding" (list . "" $plugins $account) }}
{{- end }}
{{- if .Values.leaderElection.enabled }}
{{- $election := printf "%s-leader-election" (include "pintle.fullname" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $election }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "pintle.leaseName" . | quote }}]
    verbs: [get, list, watch, update]
  # Where the replicas claim the shards of sharded controllers.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ printf "%s-shards" (include "pintle.leaseName" .) | quote }}]
    verbs: [patch]
{{- include "pintle.binding" (list . .Release.Namespace $election $account) }}
{{- end }}
{{- end }}
