{{- $paths := list }}
{{- if .Values.crds.install }}
  {{- $paths = append $paths "controller-crd.yaml" }}
  {{- if (.Values.tenants).enabled }}
    {{- $paths = append $paths "namespacedcontroller-crd.yaml" }}
  {{- end }}
{{- end }}
{{- /* Two plugins may share a CRD, which a release can hold only once. */}}
{{- $shared := dict }}
{{- range $name, $values := .Values.plugins }}
  {{- if and $values.enabled (dig "crds" true $values) }}
    {{- range $path, $_ := $.Files.Glob (printf "stock/%s/crds/*.yaml" $name) }}
      {{- $_ := set $shared ($.Files.Get $path | sha256sum) $path }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range concat $paths (values $shared | sortAlpha) }}
{{- include "pintle.crds" (list $ .) }}
{{- end }}
