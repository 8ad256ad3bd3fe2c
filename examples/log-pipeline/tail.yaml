# Runs on each host: tails an application's log files into the topic logs. archive.yaml is the other half.
source:
  files:
    paths: ['/var/log/shop/*.log']
    position_file: /var/lib/kafka-relay/positions.json
    multiline_start: '^\d{4}-\d\d-\d\dT' # a stack trace stays with the line that logged it

destination:
  brokers: [kafka:9092]
  topic: logs
  new_topics: {partitions: 12}

transforms:
  - capture: '^\S+ (?P<level>[A-Z]+) '
  - filter: 'headers.level != "DEBUG"'
  - replace: {pattern: 'token=\w+', with: token=hidden}
  - set: {field: service, expr: 'trimSuffix(last(split(headers.file, "/")), ".log")'}
    in: headers
  - stamp: host
