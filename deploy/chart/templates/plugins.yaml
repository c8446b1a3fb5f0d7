{{- $manifests := include "pintle.plugins" . | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pintle.fullname" . }}-plugins
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
data:
  {{- range $name, $manifest := $manifests }}
  {{ $name }}.yaml: |
    {{- toYaml $manifest | nindent 4 }}
  {{- else }} {}
  {{- end }}
{{- range $name, $manifest := $manifests }}
{{- $values := get $.Values.plugins $name }}
{{- if and $.Values.rbac.create (dig "rbac" true $values) }}
{{- $role := printf "%s:plugin:%s" (include "pintle.clusterName" $) $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
rules:
  {{- include "pintle.pluginRules" $manifest.spec | nindent 2 }}
---
{{ include "pintle.binding" (list $ "ClusterRole" $role) }}
{{- end }}
{{- end }}
