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
{{- $_ := merge .metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
