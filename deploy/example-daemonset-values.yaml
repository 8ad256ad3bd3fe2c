# Tails the containers' log files on every node.
image:
  repository: registry.example/kafka-relay
  tag: "1.0"

daemonSet:
  enabled: true
  logDirectories: [/var/log/pods]
  supplementalGroups: [0] # the files belong to root:root, with mode 0640

config:
  source:
    files:
      paths: ['/var/log/pods/*/*/*.log']
      exclude_paths: ['/var/log/pods/*/relay/*.log'] # the chart's own container
  destination:
    brokers: [kafka:9092]
    topic: pod-logs

tolerations: [{operator: Exists}]

serviceMonitor: {enabled: true}
alerts: {enabled: true}
dashboard: {enabled: true}
