{{- if and .Values.podDisruptionBudget.enabled (not .Values.daemonSet.enabled) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "relay.metadata" (list . dict) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  # No pod is ready while a Kafka cluster is down, and that must not block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "relay.selector" . | nindent 6 }}
{{- end }}
