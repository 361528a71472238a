{{/* The variables and mounts through which an instance or a rebuild gets its settings. */}}
{{- define "eventwait.inputs" -}}
volumeMounts:
  - name: settings
    mountPath: /etc/eventwait/settings
    readOnly: true
  {{- if include "eventwait.definitions" . }}
  - name: definitions
    mountPath: /etc/eventwait/definitions
    readOnly: true
  {{- end }}
  {{- if .Values.files }}
  - name: files
    mountPath: /etc/eventwait/files
    readOnly: true
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "eventwait.volumes" -}}
volumes:
  - name: settings
    configMap:
      name: {{ include "eventwait.name" . }}-settings
  {{- with include "eventwait.definitions" . }}
  - name: definitions
    configMap:
      name: {{ quote . }}
  {{- end }}
  {{- with .Values.files }}
  - name: files
    projected:
      {{- /* 0440: the files belong to root and the pod's fsGroup. */}}
      defaultMode: 288
      sources:
        {{- range $setting, $from := . }}
        - {{ hasKey $from "secret" | ternary "secret" "configMap" }}:
            name: {{ $from.secret | default $from.configMap | quote }}
            items:
              - key: {{ quote $from.key }}
                path: {{ $setting }}
        {{- end }}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
