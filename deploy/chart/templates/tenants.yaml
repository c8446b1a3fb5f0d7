{{- if (.Values.tenants).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pintle.fullname" . }}-tenants
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
data:
  tenants.yaml: |
    {{- pick .Values.tenants "caps" "namespaces" | toYaml | nindent 4 }}
{{- if .Values.rbac.create }}
{{- $name := printf "%s:tenants" (include "pintle.clusterName" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
rules:
  - apiGroups: [pintle.dev]
    resources: [namespacedcontrollers]
    verbs: [get, list, watch]
  - apiGroups: [pintle.dev]
    resources: [namespacedcontrollers/status]
    verbs: [patch]
  # A tenant's lists and watches go out as its account too, so the host needs no right to what it reads.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, impersonate]
{{- include "pintle.binding" (list . "" $name (include "pintle.hostAccount" . | fromYaml)) }}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s" $name $role | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [pintle.dev]
    resources: [namespacedcontrollers]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
{{- end }}
