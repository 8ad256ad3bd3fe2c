config: archive.yaml
cases:
  - name: a record goes to both archives
    input: {headers: {service: billing}, value: slow query, timestamp: 2027-03-04T05:06:07Z}
    output:
      - {to: lake, file: billing/2027-03-04/events.jsonl}
      - {to: cold, file: 2027/03/04/events.jsonl}
  - name: a record without a service header fails
    input: {value: slow query}
    failure: '{header.service} is missing'
