{{- $name := include "pintle.webhookName" . }}
{{- $job := dict "root" . "command" "unregister" "account" (include "pintle.serviceAccountName" .) }}
{{- if (.Values.webhooks).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pintle.fullname" . }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "pintle.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- /* The host fills these in. It may not create the configurations, so once they are deleted it registers nothing. */}}
{{- range $kind, $version := dict "MutatingWebhookConfiguration" "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "admissionregistration.k8s.io/v1" "Secret" "v1" "Lease" "coordination.k8s.io/v1" }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  {{- if not (hasSuffix "Configuration" $kind) }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $follow := list "get" "list" "watch" }}
{{- $own := dict "resourceNames" (list $name) "verbs" (concat $follow (list "create" "patch" "delete")) "namespaces" (list .Release.Namespace) }}
{{- $configurations := list "mutatingwebhookconfigurations" "validatingwebhookconfigurations" }}
{{- $grants := list
  (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" $configurations "resourceNames" (list $name) "verbs" (concat $follow (list "patch" "delete")))
  (merge (dict "apiGroups" (list "") "resources" (list "secrets")) $own)
  (merge (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases")) $own) }}
{{- with .Values.webhooks.certSecret }}
{{- $grants = append $grants (merge (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .) "verbs" $follow) $own) }}
{{- end }}
{{- include "pintle.roles" (list . (printf "%s:webhooks" (include "pintle.clusterName" .)) $grants (include "pintle.hostAccount" . | fromYaml)) }}
{{- end }}
{{- /* Takes the converters off their CRDs, or stops the uninstall while objects still need one. */}}
{{ include "pintle.job" (merge (dict "hook" "pre-delete" "args" (list $name)) $job) }}
{{- else }}
{{- /* For a rollback to this revision from one that has webhooks. Helm runs the hooks of its target, and if the
       rollback fails, an uninstall runs those too. */}}
{{ include "pintle.job" (merge (dict "hook" "pre-rollback,pre-delete" "args" (list $name "--if-present")) $job) }}
{{- if and .Release.IsUpgrade (lookup "v1" "Service" .Release.Namespace (printf "%s-webhook" (include "pintle.fullname" .))) }}
{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
{{- if hasPrefix (printf "%s/" $name) (dig "annotations" "pintle.dev/converter" "" .metadata) }}
{{- fail (printf "webhooks.enabled is false, but %s has its converter here: take it out of its Controller's spec.conversion first" .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
