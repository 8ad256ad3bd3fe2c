transforms: [prefix_key]
cases:
  - name: keys get the prefix
    input: {key: order-17, value: paid}
    output: {key: "eu:order-17"}
  - name: a record needs a key
    input: {value: paid}
    failure: has no key
