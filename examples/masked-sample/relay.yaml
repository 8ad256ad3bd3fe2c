# Copies 10% of production's customers to staging, with all personal data masked or removed.
source:
  brokers: [production-kafka:9092]
  topics: [customers, orders]   # both keyed by customer id
  group: staging-sample
destination:
  brokers: [staging-kafka:9092]

# These steps run first, for every topic.
transforms:
  # Samples by key, so that a sampled customer's orders are included.
  - sample: 10%

  # The id becomes the same integer in keys and values, so that joins still work.
  - hash: {as: integer, secret_file: /run/secrets/pepper}
    in: key
  - hash: {fields: customer_id, as: integer, secret_file: /run/secrets/pepper}
  - keep: [content-type]
    in: headers

# An allowlist is safer than a denylist: a field that is added later is not copied.
topics:
  - match: customers
    config: {cleanup.policy: compact}   # a hashed key still identifies one customer
    transforms:
      - keep: [customer_id, email, country]
      - hash: {fields: email, as: email, secret_file: /run/secrets/pepper}

  - match: orders
    config: {retention.ms: 604800000}
    transforms:
      - keep: [customer_id, order_id, total, 'cards[*].number']
      - mask: {fields: 'cards[*].number?', keep_last: 4}

  # A topic that is added to source.topics without an entry of its own keeps only the hashed id.
  - match: '.*'
    transforms:
      - keep: [customer_id]
