{{- define "pintle.hostAccount" -}}
{{ dict "namespace" .Release.Namespace "name" (include "pintle.serviceAccountName" .) | toYaml }}
{{- end }}

{{/* Gives an account a role. An empty namespace means a ClusterRole. Takes (list ROOT NAMESPACE NAME ACCOUNT). */}}
{{- define "pintle.binding" -}}
{{- $ := index . 0 }}{{ $namespace := index . 1 }}{{ $name := index . 2 }}{{ $account := index . 3 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $account.name | quote }}
    namespace: {{ $account.namespace | quote }}
{{- end }}

{{/*
Gives an account these grants: a Role for each namespace that they name, and a ClusterRole for the others.
Takes (list ROOT NAME GRANTS ACCOUNT).
*/}}
{{- define "pintle.roles" -}}
{{- $ := index . 0 }}{{ $name := index . 1 }}{{ $account := index . 3 }}
{{- $byNamespace := dict }}
{{- range $grant := index . 2 }}
  {{- range $grant.namespaces | default (list "") }}
    {{- $_ := set $byNamespace . (append (get $byNamespace . | default list) (omit $grant "namespaces" "cluster")) }}
  {{- end }}
{{- end }}
{{- range $namespace, $rules := $byNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRole" "Role" (empty $namespace) }}
metadata:
  name: {{ $name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
rules:
  {{- uniq $rules | toYaml | nindent 2 }}
{{- include "pintle.binding" (list $ $namespace $name $account) }}
{{- end }}
{{- end }}
