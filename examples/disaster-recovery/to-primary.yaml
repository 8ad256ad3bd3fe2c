# The failback: copies to the primary what was written to the standby after a failover.
source:
  brokers: [standby-kafka:9092]
  topic_pattern: 'shop\..*'
  group: relay-to-primary
  start: failover
destination:
  brokers: [primary-kafka:9092]
sync:
  groups: ['billing.*', shipping]
  topic_configs: true
  acls: true
