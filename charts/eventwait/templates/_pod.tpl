{{/* What the pods of the instances, a rebuild and the test have in common. */}}
{{- define "eventwait.pod" -}}
automountServiceAccountToken: false
{{- /* A Service called eventwait-redis would otherwise set variables that look like settings. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  {{- with (.Values.runAs).user }}
  runAsUser: {{ int64 . }}
  {{- end }}
  {{- with (.Values.runAs).group }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  {{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" "serviceAccountName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the root and the resources. */}}
{{- define "eventwait.container" -}}
{{- $image := (first .).Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default (first .).Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- /* The reason for a failed start is on standard error, and so shows in `kubectl describe`. */}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with last . }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
