{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "eventwait.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- (.Files.Get "files/alerts.yaml" | fromYaml).groups | required "files/alerts.yaml has no groups" | toYaml | nindent 4 }}
{{- end }}
