{{- if (.Values.webhooks).enabled }}
{{- $name := include "pintle.webhookName" . }}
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
---
# Takes the converters off their CRDs, or stops the uninstall while objects still need one.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "pintle.fullname" . | trunc 52 | trimSuffix "-" }}-unregister
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "pintle.serviceAccountName" . | quote }}
      securityContext:
        {{- include "pintle.podSecurityContext" . | nindent 8 }}
      containers:
        - name: unregister
          image: {{ include "pintle.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [unregister, {{ $name | quote }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- else if and .Release.IsUpgrade (lookup "v1" "Service" .Release.Namespace (printf "%s-webhook" (include "pintle.fullname" .))) }}
{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
{{- if hasPrefix (printf "%s/" (include "pintle.webhookName" $)) (dig "annotations" "pintle.dev/converter" "" .metadata) }}
{{- fail (printf "webhooks.enabled is false, but %s has its converter here: take it out of its Controller's spec.conversion first" .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
