apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "relay.metadata" (list . dict) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
