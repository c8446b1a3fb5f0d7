{{/* A hook that runs one command of the image. Takes a dict with root, command, args, hook and account. */}}
{{- define "pintle.job" -}}
{{- $ := .root }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "pintle.fullname" $ | trunc 52 | trimSuffix "-" }}-{{ .command }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .account | quote }}
      securityContext:
        {{- include "pintle.podSecurityContext" $ | nindent 8 }}
      containers:
        - name: {{ .command }}
          image: {{ include "pintle.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ prepend .args .command | toJson }}
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml $.Values.securityContext | nindent 12 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
