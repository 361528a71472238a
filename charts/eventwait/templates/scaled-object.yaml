{{- if .Values.autoscaling.enabled -}}
{{- $scaling := .Values.autoscaling -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "eventwait.metadata" (list . "" dict) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "eventwait.name" . }}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  triggers:
    {{- /* Without a topic KEDA sums all that the group reads, which includes those of patterns. */}}
    {{- range list "events" "commands" }}
    {{- $metadata := dict
      "bootstrapServers" (join "," $.Values.settings.kafka)
      "consumerGroup" (printf "%s.%s" ($.Values.settings.namespace | default "eventwait") .)
      "lagThreshold" (int64 $scaling.lagThreshold | toString)
      "offsetResetPolicy" "earliest" }}
    - type: kafka
      name: {{ . }}
      metadata:
        {{- mergeOverwrite $metadata ($scaling.metadata | default dict) | toYaml | nindent 8 }}
      {{- with $scaling.authenticationRef }}
      authenticationRef:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
