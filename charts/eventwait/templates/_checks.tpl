{{/*
What values.schema.json cannot refuse well: its messages name no remedy, and repeat the value, which
may be a secret.
*/}}
{{- define "eventwait.checks" -}}
{{- $settings := .Values.settings -}}
{{- $files := .Values.files | default dict -}}

{{- range list "http_read_token" "http_write_token" "kafka_password" "kafka_key_password" "schema_registry_password" "schema_registry_token" "redis_password" "redis_sentinel_password" -}}
  {{- if hasKey $settings . -}}
    {{- fail (printf "settings.%s would put a secret in a ConfigMap; name a Secret in files.%s_file" . .) -}}
  {{- end -}}
{{- end -}}
{{- with $settings.redis -}}
  {{- if contains "@" . -}}
    {{- fail "settings.redis has credentials, which would be in a ConfigMap; use settings.redis_username and files.redis_password_file, or files.redis_file" -}}
  {{- else if not (regexMatch "^rediss?://." .) -}}
    {{- fail "settings.redis must begin with redis:// or rediss://" -}}
  {{- end -}}
{{- end -}}
{{- range $name, $_ := $settings.kafka_properties -}}
  {{- if regexMatch `(?i)password|passphrase|secret|key\.pem|jaas` $name -}}
    {{- fail (printf "settings.kafka_properties: %s would put a secret in a ConfigMap; use files, or EVENTWAIT_KAFKA_PROPERTIES in env with valueFrom" $name) -}}
  {{- end -}}
{{- end -}}
{{- range .Values.env -}}
  {{- if and (eq .name "EVENTWAIT_KAFKA_PROPERTIES") .valueFrom -}}
    {{- if $settings.kafka_properties -}}
      {{- fail "env: EVENTWAIT_KAFKA_PROPERTIES would replace all of settings.kafka_properties; give one" -}}
    {{- end -}}
  {{- else if hasPrefix "EVENTWAIT_" .name -}}
    {{- fail (printf "env: %s would override the chart's settings; give it under settings or files" .name) -}}
  {{- end -}}
{{- end -}}

{{- range $setting, $_ := $files -}}
  {{- if hasKey $settings $setting -}}
    {{- fail (printf "settings.%s and files.%s are both set; give one" $setting $setting) -}}
  {{- end -}}
{{- end -}}
{{- if ne (len (compact (list $settings.redis $settings.redis_file $files.redis_file))) 1 -}}
  {{- fail "say where Redis is, once: settings.redis, or files.redis_file for a URL in a Secret" -}}
{{- end -}}
{{- if gt (len (compact (list .Values.definitions.files .Values.definitions.configMap $settings.definitions))) 1 -}}
  {{- fail "give only one of definitions.files, definitions.configMap and settings.definitions" -}}
{{- end -}}

{{- $grace := .Values.terminationGracePeriodSeconds -}}
{{- $stop := include "eventwait.stopSeconds" . | atoi -}}
{{- if and $grace (le (int $grace) $stop) -}}
  {{- fail (printf "terminationGracePeriodSeconds must exceed the %d s of stopDelaySeconds and settings.drain_timeout; raise it, or leave it out" $stop) -}}
{{- end -}}

{{- if .Values.autoscaling.enabled -}}
  {{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) -}}
    {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
  {{- end -}}
  {{- $protocol := $settings.kafka_security_protocol | default "plaintext" | lower -}}
  {{- if and (ne $protocol "plaintext") (not .Values.autoscaling.authenticationRef) -}}
    {{- fail (printf "KEDA cannot read the lag over %s without autoscaling.authenticationRef; name a TriggerAuthentication" $protocol) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
