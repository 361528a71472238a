{{/*
One value as TOML. Helm reads every number as a float, which toToml writes as 8.0 and printing as
1e+06. JSON's numbers, booleans and strings are TOML's too, and whole numbers stay whole in it.
*/}}
{{- define "eventwait.toml" -}}
{{- $parts := list -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := . -}}
    {{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "eventwait.toml" $value)) -}}
  {{- end -}}
  {{- printf "{ %s }" (join ", " $parts) -}}
{{- else if kindIs "slice" . -}}
  {{- range . -}}
    {{- $parts = append $parts (include "eventwait.toml" .) -}}
  {{- end -}}
  {{- printf "[%s]" (join ", " $parts) -}}
{{- else if kindIs "invalid" . -}}
  {{- fail "settings has a null, which TOML cannot hold; leave that key out" -}}
{{- else if and (kindIs "float64" .) (ge (maxf . (mulf . -1)) 9007199254740992.0) -}}
  {{- fail "settings has a number so large that Helm has rounded it; put it in quotes" -}}
{{- else -}}
  {{- toJson . -}}
{{- end -}}
{{- end -}}

{{/* The settings file. `http` is a flag instead, so that no variable of the image can override it. */}}
{{- define "eventwait.settings" -}}
{{- $settings := omit .Values.settings "http" -}}
{{- range $setting, $_ := .Values.files -}}
  {{- $_ := set $settings $setting (printf "/etc/eventwait/files/%s" $setting) -}}
{{- end -}}
{{- if include "eventwait.definitions" . -}}
  {{- $_ := set $settings "definitions" "/etc/eventwait/definitions" -}}
{{- end -}}
{{- range $key, $value := $settings -}}
{{ $key }} = {{ include "eventwait.toml" $value }}
{{ end -}}
{{- end -}}

{{/* The name of the ConfigMap of definitions, if there is one. */}}
{{- define "eventwait.definitions" -}}
{{- if .Values.definitions.files -}}
  {{- include "eventwait.name" . }}-definitions
{{- else -}}
  {{- .Values.definitions.configMap -}}
{{- end -}}
{{- end -}}

{{/* Seconds from a pod's deletion to the end of its drain, rounded up. */}}
{{- define "eventwait.stopSeconds" -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 -}}
{{- $millis := 999 -}}
{{- range regexFindAll "[0-9]+[a-z]+" (.Values.settings.drain_timeout | default "20s") -1 -}}
  {{- $millis = add $millis (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- add (div $millis 1000) .Values.stopDelaySeconds -}}
{{- end -}}
