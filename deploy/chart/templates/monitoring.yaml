{{- with (.Values.metrics.dashboard | default dict) }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pintle.fullname" $ }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  pintle.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- with (.Values.metrics.prometheusRule | default dict) }}
{{- if .enabled }}
{{- if not $.Values.metrics.enabled }}
{{- fail "metrics.prometheusRule.enabled needs metrics.enabled" }}
{{- end }}
{{- /* The Prometheus Operator names the job after the Service. */}}
{{- $own := printf "job=\"%s-metrics\", namespace=%q" (include "pintle.fullname" $) $.Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pintle.fullname" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | replace "SELECTOR" (.selector | default $own) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
