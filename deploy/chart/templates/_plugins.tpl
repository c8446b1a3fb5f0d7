{{/* The manifest of each stock plugin that is switched on, by name, with the values laid over it. */}}
{{- define "pintle.plugins" -}}
{{- $manifests := dict }}
{{- range $name, $values := .Values.plugins }}
  {{- $manifest := $.Files.Get (printf "stock/%s/controller.yaml" $name) | fromYaml }}
  {{- if not $manifest }}
    {{- $known := list }}
    {{- range $path, $_ := $.Files.Glob "stock/*/controller.yaml" }}{{ $known = append $known (dir $path | base) }}{{ end }}
    {{- fail (printf "plugins.%s: there is no such stock plugin; there are %s" $name (join ", " $known)) }}
  {{- end }}
  {{- if $values.enabled }}
    {{- $spec := $manifest.spec }}
    {{- range $field, $value := omit $values "enabled" "crds" "rbac" "config" }}
      {{- $_ := set $spec $field $value }}
    {{- end }}
    {{- range $key, $value := $values.config }}
      {{- $_ := set $spec "config" (set ($spec.config | default dict) $key $value) }}
    {{- end }}
    {{- /* The manifest goes into a ConfigMap, but its components stay in the image. */}}
    {{- range prepend ($spec.predicates | default list) $spec.reconciler }}
      {{- if and .file (not (isAbs .file)) }}
        {{- $_ := set . "file" (printf "/opt/pintle/plugins/%s/%s" $name .file) }}
      {{- end }}
    {{- end }}
    {{- $_ := set $manifests $name $manifest }}
  {{- end }}
{{- end }}
{{- toYaml $manifests }}
{{- end }}

{{/*
The rules that `pintle rbac` prints for a spec. They cannot be generated in advance, since values may
replace any field that they depend on. Tests compare the two.
*/}}
{{- define "pintle.pluginRules" -}}
{{- $rules := list }}
{{- range .grants }}
  {{- if not .cluster }}{{ $rules = append $rules (omit . "namespaces" "cluster") }}{{ end }}
{{- end }}
{{- $follow := dict "apiGroups" (list "") "verbs" (list "get" "list" "watch") }}
{{- $places := prepend (.predicates | default list) .reconciler }}
{{- range .clusters }}{{ $places = append $places . }}{{ end }}
{{- range .secrets }}{{ $places = append $places (dict "secret" .) }}{{ end }}
{{- range $places }}
  {{- with .configMap }}
    {{- $rules = append $rules (merge (dict "resources" (list "configmaps") "resourceNames" (list .name)) $follow) }}
  {{- end }}
  {{- with .pullSecret | default .secret }}
    {{- $rules = append $rules (merge (dict "resources" (list "secrets") "resourceNames" (list .name)) $follow) }}
  {{- end }}
{{- end }}
{{- uniq $rules | toYaml }}
{{- end }}
