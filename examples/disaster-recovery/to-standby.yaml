# Keeps the standby ready to replace the primary. See docs/disaster-recovery.md.
source:
  brokers: [primary-kafka:9092]
  topic_pattern: 'shop\..*'
  group: relay-to-standby
destination:
  brokers: [standby-kafka:9092]
sync:
  groups: ['billing.*', shipping]
  topic_configs: true
  acls: true
