{{- with .Values.definitions.files -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "eventwait.metadata" (list $ "-definitions" dict) | nindent 2 }}
data:
  {{- /* As JSON strings, since a YAML block would not keep every line ending and indentation. */}}
  {{- range $name, $xml := . }}
  {{ quote $name }}: {{ toJson $xml }}
  {{- end }}
{{- end }}
