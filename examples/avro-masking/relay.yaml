# Copies Avro users to another cluster and its registry, with their e-mail addresses hashed and their IP addresses removed.
source:
  brokers: production:9092
  topics: users
  group: users-to-analytics
  registry:
    url: http://production-registry:8081
destination:
  brokers: analytics:9092
  registry:
    url: http://analytics-registry:8081
transforms:
  - decode
  - hash: {fields: [email], secret_file: /run/secrets/pepper}
  - remove: [address.ip]
  - encode
