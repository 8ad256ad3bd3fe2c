# Build the image from the Dockerfile, and push it to a registry that the cluster can pull from.
image:
  repository: kafka-relay
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# The relay's settings, as in its YAML file, with nested sections rather than dotted keys. The chart sets memory_limit and http.address.
# Write transforms, topics and routes as block scalars (|), because Helm would parse a field named y or NO as a boolean.
config: {}
# How a change of config takes effect. restart is a rolling update, which halts at the first pod that does not become ready.
# reload keeps the pods and their partitions, and reaches all of them at about the same time. Settings that need a restart still get one.
onConfigChange: restart

# Names of existing Secrets. Each is mounted at /etc/kafka-relay/secrets/NAME, for the settings that end in _file.
secretMounts: []
# Names of existing ConfigMaps. Each is mounted at /etc/kafka-relay/files/NAME, for the tables of lookup steps.
configMapMounts: []
# Environment variables from existing Secrets, such as RELAY_SOURCE_SASL_PASSWORD: {name: old-kafka, key: password}.
# Unlike mounted files, they are updated only when a pod restarts.
secretEnv: {}
# Other environment variables, such as HTTPS_PROXY.
env: {}
# Names of existing PersistentVolumeClaims, for file destinations. Each is mounted at /var/lib/kafka-relay/NAME in every pod.
volumeClaims: []

# Used while autoscaling.mode is none, except in a DaemonSet.
replicaCount: 1
# Runs a StatefulSet whose pods are static members of the consumer group, so that a restart causes no rebalance.
staticMembership: false

# Runs one pod on each node, to tail the node's files. It requires config.source.files, and the reverse.
daemonSet:
  enabled: false
  # Directories of the node. Each is mounted read-only at the same path. Include the targets of symbolic links.
  logDirectories: []
  # Numeric groups with which the relay can read the files, such as 0 (root) or 4 (adm on Debian).
  supplementalGroups: []
  # A writable directory of the node. The position file is in its subdirectory NAMESPACE/NAME, which outlives the pod.
  stateDirectory: /var/lib/kafka-relay
  # The number or percentage of nodes that a rolling update restarts at a time.
  maxUnavailable: 10%

resources:
  requests:
    cpu: 500m
  # The memory request defaults to the limit.
  limits:
    memory: 384Mi
# memory_limit as a percentage of resources.limits.memory. The rest is headroom for a highly compressed fetch.
memoryPercent: 75

autoscaling:
  mode: none # none, hpa or keda
  minReplicas: 1
  maxReplicas: 10
  # Total partition count of all source topics. Replicas are capped at this divided by the readers per pod.
  partitions: 0
  # Target consumer lag per pod, in records.
  targetLag: 100000
  # Stabilization window for scaling down. Every change of the replica count causes a rebalance.
  scaleDownSeconds: 600
  keda:
    # Name of a TriggerAuthentication, for a source that uses TLS or SASL.
    authenticationRef: ""
    # Added to the Kafka trigger's metadata, such as sasl and tls.
    metadata: {}

# A DaemonSet gets none, because draining a node does not evict its pods.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# serviceMonitor and alerts require the Prometheus operator. Set labels to match its selectors.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
alerts:
  enabled: false
  labels: {}
# Creates a ConfigMap with the dashboard, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

serviceAccount:
  # Such as eks.amazonaws.com/role-arn, for MSK IAM.
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
