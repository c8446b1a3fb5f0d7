{{/* As a JSON list. */}}
{{- define "pintle.stockNames" -}}
{{- $names := list }}
{{- range $path, $_ := .Files.Glob "stock/*/controller.yaml" }}{{ $names = append $names (dir $path | base) }}{{ end }}
{{- toJson $names }}
{{- end }}

{{/* The manifest of each stock plugin that is switched on, by name, with the values laid over it. */}}
{{- define "pintle.plugins" -}}
{{- $manifests := dict }}
{{- range $name, $values := .Values.plugins }}
  {{- $manifest := $.Files.Get (printf "stock/%s/controller.yaml" $name) | fromYaml }}
  {{- if not $manifest }}
    {{- $known := include "pintle.stockNames" $ | fromJsonArray }}
    {{- fail (printf "plugins.%s: there is no such stock plugin; there are %s" $name (join ", " $known)) }}
  {{- end }}
  {{- if $values.enabled }}
    {{- $spec := $manifest.spec }}
    {{- if and $.Values.rbac.create (dig "rbac" true $values) }}
      {{- $account := printf "%s-%s" (include "pintle.fullname" $) $name }}
      {{- $_ := set $spec "serviceAccount" (dict "namespace" $.Release.Namespace "name" $account) }}
    {{- end }}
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
    {{- with include "pintle.selectedLabels" $ | fromYaml }}{{ $_ := set $manifest.metadata "labels" . }}{{ end }}
    {{- $_ := set $manifests $name $manifest }}
  {{- end }}
{{- end }}
{{- toYaml $manifests }}
{{- end }}

{{/* Labels that controllerSelector picks, since it applies to files too. A negative term needs none. */}}
{{- define "pintle.selectedLabels" -}}
{{- $labels := dict }}
{{- range regexFindAll "[^,(]+(\\([^)]*\\))?" (.Values.controllerSelector | default "") -1 }}
  {{- if not (regexMatch "!|\\snotin[\\s(]" .) }}
    {{- $words := regexFindAll "[^\\s=(),]+" (regexReplaceAll "\\sin\\s*\\(" . " ") -1 }}
    {{- with $words }}{{ $_ := set $labels (first .) (rest . | first | default "") }}{{ end }}
  {{- end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/*
What a spec's account needs, and what the host needs for it, as `pintle rbac` works them out. They cannot be
generated in advance, since values may replace any field that they depend on. Tests compare the two.

A named object's rule holds for that name in any namespace, since its own may not exist yet.
*/}}
{{- define "pintle.needs" -}}
{{- $plugin := list }}
{{- range .grants }}
  {{- if not .cluster }}{{ $plugin = append $plugin . }}{{ end }}
{{- end }}
{{- $follow := list "list" "watch" }}
{{- $places := prepend (.predicates | default list) .reconciler }}
{{- range .clusters }}{{ $places = append $places . }}{{ end }}
{{- range .secrets }}{{ $places = append $places (dict "secret" .) }}{{ end }}
{{- range $place := $places }}
  {{- range list (list "configMap" "configmaps" $follow) (list "pullSecret" "secrets" (list "get")) (list "secret" "secrets" $follow) }}
    {{- $rule := dict "apiGroups" (list "") "resources" (list (index . 1)) "verbs" (index . 2) }}
    {{- with get $place (index . 0) }}{{ $plugin = append $plugin (set $rule "resourceNames" (list .name)) }}{{ end }}
  {{- end }}
{{- end }}
{{- $host := list }}
{{- range $plugin }}
  {{- $resources := list }}
  {{- range .resources }}{{ if not (contains "/" .) }}{{ $resources = append $resources . }}{{ end }}{{ end }}
  {{- if and $resources (or (has "watch" .verbs) (has "*" .verbs)) }}
    {{- $host = append $host (set (set (deepCopy .) "resources" $resources) "verbs" $follow) }}
  {{- end }}
{{- end }}
{{- with .serviceAccount }}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "get" "impersonate") }}
  {{- $host = append $host (merge $rule (dict "resourceNames" (list .name) "namespaces" (list .namespace))) }}
{{- end }}
{{- dict "plugin" $plugin "host" $host | toYaml }}
{{- end }}
