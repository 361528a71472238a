{{- include "eventwait.checks" . -}}
{{- $selector := include "eventwait.selector" (list . "server") -}}
{{- $checksums := dict
  "checksum/settings" (include "eventwait.settings" . | sha256sum)
  "checksum/definitions" (toJson .Values.definitions.files | sha256sum) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "eventwait.metadata" (list . "" dict) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  {{- /* No instance stops until its successor is ready, so wrong settings stall the rollout. */}}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        {{- include "eventwait.labels" (list . "server" .Values.podLabels) | nindent 8 }}
      annotations:
        {{- merge $checksums (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "eventwait.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default (add (include "eventwait.stopSeconds" .) 5) | int }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.spread.topologyKeys }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: {{ $.Values.spread.whenUnsatisfiable }}
          {{- /* Pods that a rollout is about to remove must not count. */}}
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: eventwait
          {{- include "eventwait.container" (list . .Values.resources) | nindent 10 }}
          args:
            - serve
            - --config=/etc/eventwait/settings/eventwait.toml
            - --http={{ .Values.settings.http }}
          {{- include "eventwait.inputs" . | nindent 10 }}
          ports:
            - name: http
              containerPort: {{ regexFind "[0-9]+$" .Values.settings.http }}
          {{- range $probe, $path := dict "startup" "/healthz" "readiness" "/readyz" "liveness" "/healthz" }}
          {{ $probe }}Probe:
            httpGet:
              path: {{ $path }}
              port: http
            {{- with get $.Values.probes $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- with .Values.stopDelaySeconds }}
          lifecycle:
            preStop:
              sleep:
                seconds: {{ int . }}
          {{- end }}
      {{- include "eventwait.volumes" . | nindent 6 }}
