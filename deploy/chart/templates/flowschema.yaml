{{- if and .Values.leaderElection.enabled .Values.leaderElection.flowSchema .Values.rbac.create }}
# Keeps the Leases' renewals out of the queue in which a busy API server holds plugins' requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "pintle.fullname" . }}-lease.{{ .Release.Namespace }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: {{ .Release.Namespace | quote }}
            name: {{ include "pintle.serviceAccountName" . | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update, patch]
          namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}
