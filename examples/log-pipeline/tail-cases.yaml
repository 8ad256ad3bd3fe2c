config: tail.yaml
cases:
  - name: a line gets its level, its service and its host as headers
    input: {headers: {file: /var/log/shop/billing.log}, value: 2027-03-04T05:06:07Z WARN slow query}
    output: {headers: {file: /var/log/shop/billing.log, level: WARN, service: billing, relay.host: (any)}}
  - name: a debug line is dropped
    input: {headers: {file: /var/log/shop/billing.log}, value: 2027-03-04T05:06:07Z DEBUG cache miss}
    output: []
  - name: a token is hidden, also in a later line of the record
    input: {headers: {file: /var/log/shop/web.log}, value: "2027-03-04T05:06:07Z ERROR denied\n\tat GET /cart?token=abc123"}
    output:
      headers: {file: /var/log/shop/web.log, level: ERROR, service: web, relay.host: (any)}
      value: "2027-03-04T05:06:07Z ERROR denied\n\tat GET /cart?token=hidden"
