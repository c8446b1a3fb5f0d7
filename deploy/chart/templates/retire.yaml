{{- /* Has the Controllers say that no host runs them. The host's account is gone by then, so the Job brings its own. */}}
{{- if .Values.rbac.create }}
{{- $account := printf "%s-retire" (include "pintle.fullname" .) }}
{{- $role := printf "%s:retire" (include "pintle.clusterName" .) }}
{{- $marks := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := dict "labels" (include "pintle.labels" . | fromYaml) "annotations" $marks }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- merge (dict "name" $account "namespace" .Release.Namespace) $metadata | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- merge (dict "name" $role) $metadata | toYaml | nindent 2 }}
rules:
  - apiGroups: [pintle.dev]
    resources: [controllers, namespacedcontrollers]
    verbs: [list]
  - apiGroups: [pintle.dev]
    resources: [controllers/status, namespacedcontrollers/status]
    verbs: [patch]
  - apiGroups: [pintle.dev]
    resources: [controllers]
    resourceNames: {{ include "pintle.stockNames" . }}
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- merge (dict "name" $role) $metadata | toYaml | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $account | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{ include "pintle.job" (dict "root" . "command" "retire" "args" (list (include "pintle.installation" .)) "hook" "post-delete" "account" $account) }}
{{- end }}
