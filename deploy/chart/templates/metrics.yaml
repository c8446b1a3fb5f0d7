{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pintle.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
spec:
  # Each replica is scraped by itself, so there is nothing to balance.
  clusterIP: None
  selector:
    {{- include "pintle.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pintle.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "pintle.selectorLabels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.metrics.serviceMonitor.interval }}}
{{- end }}
{{- end }}
