apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "relay.metadata" (list . dict) | nindent 2 }}
data:
  relay.yaml: |
    {{- include "relay.config" . | nindent 4 }}
