config: relay.yaml        # takes the steps from the relay's file; or list them under transforms
secret: only-for-tests    # stands in for every secret and secret_file
cases:
  - name: a sampled customer is masked
    input:
      topic: customers
      key: 1009
      value: {customer_id: 1009, email: a@mail.example, phone: +1-555-0100, country: DE}
    output:
      key: 226526449208533393
      value: {customer_id: 226526449208533393, email: fdfb69f983bfed36fabbafdd5984a981@hashed.invalid, country: DE}

  - name: other customers stay behind
    input: {topic: customers, key: 1000, value: {customer_id: 1000, email: b@mail.example}}
    output: []

  - name: a renamed field stops the relay
    input: {topic: customers, key: 1009, value: {customer_id: 1009, e_mail: a@mail.example}}
    failure: email is missing

  - name: the sampled customer's orders come too, under the same id
    input:
      topic: orders
      key: 1009
      value: {order_id: 5, customer_id: 1009, total: 19.90, cards: [{number: "4000123412341234", holder: A}]}
      headers: {content-type: application/json, client-ip: 192.0.2.1}
    output:
      key: 226526449208533393
      value: {order_id: 5, customer_id: 226526449208533393, total: 19.90, cards: [{number: "************1234"}]}
      headers: {content-type: application/json}

  - name: a delete reaches the hashed key
    input: {topic: customers, key: 1009, value: null}
    output: {key: 226526449208533393}

  - name: a topic without an entry of its own keeps only the id
    input: {topic: invoices, key: 1009, value: {customer_id: 1009, email: a@mail.example}}
    output: {key: 226526449208533393, value: {customer_id: 226526449208533393}}
