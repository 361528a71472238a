apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "eventwait.metadata" (list . "-settings" dict) | nindent 2 }}
data:
  eventwait.toml: |
    {{- include "eventwait.settings" . | trim | nindent 4 }}
