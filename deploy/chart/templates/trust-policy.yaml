{{- with .Values.trustPolicy }}
{{- /* The stock plugins come with the image, and are trusted as the host itself is. */}}
{{- $policy := set (deepCopy .) "directories" (append (.directories | default list) "/opt/pintle/plugins") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pintle.fullname" $ }}-trust-policy
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
data:
  policy.yaml: |
    {{- toYaml $policy | nindent 4 }}
{{- end }}
