# Runs as any number of replicas: archives the topic that tail.yaml writes, to HDFS and to S3.
source:
  brokers: [kafka:9092]
  topics: [logs]
  group: log-archive

# The format is json, because a multiline record does not fit in one line of the format lines.
destinations:
  lake:
    file:
      root: hdfs://namenode:8020/logs
      name: '{header.service}/{time:%Y-%m-%d}/events.jsonl'
      format: json
      compression: gzip
      roll_size: 128MiB
      roll_interval: 10m
  cold:
    file:
      root: s3://archive/logs
      region: eu-west-1
      name: '{time:%Y/%m/%d}/events.jsonl'
      format: json
      compression: zstd

routes:
  - to: lake
  - to: cold
