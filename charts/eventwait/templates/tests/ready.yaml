apiVersion: v1
kind: Pod
metadata:
  name: {{ include "eventwait.name" . }}-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "eventwait.labels" (list . "test" dict) | nindent 4 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "eventwait.pod" . | nindent 2 }}
  restartPolicy: Never
  {{- with (.Values.affinity).nodeAffinity }}
  affinity:
    nodeAffinity:
      {{- toYaml . | nindent 6 }}
  {{- end }}
  containers:
    - name: ready
      {{- include "eventwait.container" (list . .Values.resources) | nindent 6 }}
      args:
        - ready
        - --url=http://{{ include "eventwait.name" . }}:{{ int .Values.service.port }}
