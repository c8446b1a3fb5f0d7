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
{{- $account := $manifest.spec.serviceAccount }}
{{- if not $values.serviceAccount }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account.name | quote }}
  namespace: {{ $account.namespace | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
{{- $needs := include "pintle.needs" $manifest.spec | fromYaml }}
{{- $prefix := include "pintle.clusterName" $ }}
{{- include "pintle.roles" (list $ (printf "%s:plugin:%s" $prefix $name) $needs.plugin $account) }}
{{- include "pintle.roles" (list $ (printf "%s:host:%s" $prefix $name) $needs.host (include "pintle.hostAccount" $ | fromYaml)) }}
{{- end }}
{{- end }}
