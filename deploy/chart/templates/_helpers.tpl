{{- define "pintle.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for a Service's name with its suffix. */}}
{{- define "pintle.fullname" -}}
{{- $name := include "pintle.name" . }}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $usual | trunc 55 | trimSuffix "-" }}
{{- end }}

{{/* For cluster-scoped objects, so that releases of one name in two namespaces do not clash. */}}
{{- define "pintle.clusterName" -}}
{{ .Release.Namespace }}:{{ include "pintle.fullname" . }}
{{- end }}

{{- define "pintle.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "pintle.fullname" .) }}
{{- end }}

{{- define "pintle.leaseName" -}}
{{ .Values.leaderElection.id | default (include "pintle.fullname" .) }}
{{- end }}

{{/* What Controllers' statuses call it. The host's default, with an election, is the same. */}}
{{- define "pintle.installation" -}}
{{ .Release.Namespace }}/{{ include "pintle.leaseName" . }}
{{- end }}

{{/* Of the webhook configurations, which are cluster-scoped and take no colon, and of their Secret and Lease. */}}
{{- define "pintle.webhookName" -}}
{{ include "pintle.fullname" . }}-webhooks.{{ .Release.Namespace }}
{{- end }}

{{- define "pintle.selectorLabels" -}}
app.kubernetes.io/name: {{ include "pintle.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pintle.labels" -}}
{{ include "pintle.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "pintle.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The CRDs in one of the chart's files. They are templates, since Helm never upgrades crds/. Takes (list ROOT PATH). */}}
{{- define "pintle.crds" -}}
{{- $ := index . 0 }}
{{- range regexSplit "(?m)^---.*$" ($.Files.Get (index . 1)) -1 }}
{{- with fromYaml . }}
{{- if $.Values.crds.keep }}
{{- /* Argo CD prunes despite Helm's mark. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := merge .metadata (dict "annotations" $keep) }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{/* OpenShift gives each namespace its own range of IDs, and refuses a pod that asks for the image's. */}}
{{- define "pintle.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- range list "runAsUser" "runAsGroup" "fsGroup" }}
    {{- if eq (int (get $context .)) 65532 }}{{ $_ := unset $context . }}{{ end }}
  {{- end }}
{{- end }}
{{- toYaml $context }}
{{- end }}
