{{- if and (gt (int .Values.replicaCount) 1) (not .Values.leaderElection.enabled) }}
{{- fail "more than one replica needs leaderElection.enabled, or all of them would write" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pintle.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pintle.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if .Values.leaderElection.enabled }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "pintle.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pintle.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $annotations := .Values.podAnnotations | default dict | deepCopy }}
      {{- /* The host reads these two as it starts. */}}
      {{- with .Values.trustPolicy }}
      {{- $_ := set $annotations "pintle.dev/trust-policy" (toYaml . | sha256sum) }}
      {{- end }}
      {{- if (.Values.tenants).enabled }}
      {{- $_ := set $annotations "pintle.dev/tenants" (toYaml .Values.tenants | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "pintle.serviceAccountName" . | quote }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- include "pintle.podSecurityContext" . | nindent 8 }}
      containers:
        - name: pintle
          image: {{ include "pintle.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --plugins=/etc/pintle/plugins
            # No manifest is directly in here. It lets Controller objects name the stock components.
            - --plugins=/opt/pintle/plugins
            {{- if .Values.rbac.create }}
            - --mirror-files
            {{- end }}
            {{- if .Values.trustPolicy }}
            - --trust-policy=/etc/pintle/trust/policy.yaml
            {{- end }}
            - --cache-dir=/var/cache/pintle
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            - --health-probe-bind-address=:{{ .Values.healthProbe.port }}
            - --metrics-bind-address={{ if .Values.metrics.enabled }}:{{ .Values.metrics.port }}{{ else }}0{{ end }}
            {{- if .Values.leaderElection.enabled }}
            - --leader-elect
            - --leader-election-id={{ include "pintle.leaseName" . }}
            - --leader-election-lease-duration={{ .Values.leaderElection.leaseDuration }}
            - --leader-election-renew-deadline={{ .Values.leaderElection.renewDeadline }}
            - --leader-election-retry-period={{ .Values.leaderElection.retryPeriod }}
            {{- else }}
            - --installation={{ include "pintle.installation" . }}
            {{- end }}
            {{- if (.Values.tenants).enabled }}
            - --tenants=/etc/pintle/tenants/tenants.yaml
            {{- end }}
            {{- if (.Values.webhooks).enabled }}
            - --webhook-bind-address=:{{ .Values.webhooks.port }}
            - --webhook-service={{ include "pintle.fullname" . }}-webhook
            - --webhook-name={{ include "pintle.webhookName" . }}
            {{- with .Values.webhooks.certSecret }}
            - --webhook-cert-secret={{ . }}
            {{- end }}
            {{- end }}
            {{- with .Values.controllerSelector }}
            - {{ printf "--controller-selector=%s" . | quote }}
            {{- end }}
            {{- with .Values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: health, containerPort: {{ .Values.healthProbe.port }}}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
            {{- if (.Values.webhooks).enabled }}
            - {name: webhook, containerPort: {{ .Values.webhooks.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: plugins, mountPath: /etc/pintle/plugins, readOnly: true}
            - {name: cache, mountPath: /var/cache/pintle}
            {{- if (.Values.tenants).enabled }}
            - {name: tenants, mountPath: /etc/pintle/tenants, readOnly: true}
            {{- end }}
            {{- if .Values.trustPolicy }}
            - {name: trust-policy, mountPath: /etc/pintle/trust, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: plugins
          configMap:
            name: {{ include "pintle.fullname" . }}-plugins
        - name: cache
          {{- /* Helm merges a volume of another type into the default one. */}}
          {{- omit .Values.cacheVolume "emptyDir" | default .Values.cacheVolume | toYaml | nindent 10 }}
        {{- if (.Values.tenants).enabled }}
        - name: tenants
          configMap:
            name: {{ include "pintle.fullname" . }}-tenants
        {{- end }}
        {{- if .Values.trustPolicy }}
        - name: trust-policy
          configMap:
            name: {{ include "pintle.fullname" . }}-trust-policy
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "pintle.selectorLabels" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
