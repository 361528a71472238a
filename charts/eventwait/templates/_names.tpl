{{/*
A release's name may have dots or begin with a digit, and a Service's may not. The length leaves room
for suffixes and for KEDA's "keda-hpa-". The hash keeps altered names apart.
*/}}
{{- define "eventwait.name" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "eventwait" $name) -}}
  {{- $name = printf "%s-eventwait" $name -}}
{{- end -}}
{{- if regexMatch "^[a-z][a-z0-9-]{0,49}$" $name -}}
  {{- $name -}}
{{- else -}}
  {{- $stem := regexReplaceAll "^[^a-z]+" $name "" | replace "." "-" | trunc 41 | trimSuffix "-" -}}
  {{- printf "%s-%s" $stem (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- end -}}

{{/* A CronJob's name may have only 52 characters. */}}
{{- define "eventwait.rebuildName" -}}
{{- $name := include "eventwait.name" . -}}
{{- if gt (len $name) 44 -}}
  {{- $name = printf "%s-%s" ($name | trunc 35 | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}-rebuild
{{- end -}}

{{/* Takes the root and a component. The component keeps other pods out of the Service. */}}
{{- define "eventwait.selector" -}}
app.kubernetes.io/name: eventwait
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes the root, a component and the user's labels, which cannot replace the selector's. */}}
{{- define "eventwait.labels" -}}
{{- $root := first . -}}
{{- $labels := include "eventwait.selector" (initial .) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- merge $labels (last . | default dict) | toYaml -}}
{{- end -}}

{{/* Takes the root, a suffix for the name and the user's labels. */}}
{{- define "eventwait.metadata" -}}
{{- $root := first . -}}
name: {{ include "eventwait.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "eventwait.labels" (list $root "server" (last .)) | nindent 2 }}
{{- end -}}
