{{- /* Never runs by itself. It is what `kubectl create job --from` can copy a Job from. */ -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "eventwait.rebuildName" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "eventwait.labels" (list . "rebuild" dict) | nindent 4 }}
spec:
  suspend: true
  {{- /* The 31st of February, in case someone resumes it. */}}
  schedule: "0 0 31 2 *"
  jobTemplate:
    spec:
      {{- /* A rebuild that fails says why, and needs a person. */}}
      backoffLimit: 0
      template:
        metadata:
          labels:
            {{- include "eventwait.labels" (list . "rebuild" .Values.podLabels) | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          {{- include "eventwait.pod" . | nindent 10 }}
          restartPolicy: Never
          {{- with (.Values.affinity).nodeAffinity }}
          affinity:
            nodeAffinity:
              {{- toYaml . | nindent 14 }}
          {{- end }}
          containers:
            - name: rebuild
              {{- include "eventwait.container" (list . (.Values.rebuild).resources) | nindent 14 }}
              args:
                - rebuild
                - --config=/etc/eventwait/settings/eventwait.toml
              {{- include "eventwait.inputs" . | nindent 14 }}
          {{- include "eventwait.volumes" . | nindent 10 }}
