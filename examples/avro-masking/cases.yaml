config: relay.yaml
secret: only-for-tests
schemas:
  address: address.avsc
  users-value:    # its versions, oldest first
    - user-1.avsc
    - {file: user-2.avsc, references: {shop.Address: address}}
cases:
  - name: a user is masked
    input:
      value_schema: users-value
      value: {id: 9007199254740993, email: a@mail.example, address: {city: Graz, ip: 192.0.2.1}}
    output:
      value: {id: 9007199254740993, email: (any), address: {city: Graz, ip: null}}

  - name: an old record keeps its old schema
    input:
      value_schema: {subject: users-value, version: 1}
      value: {id: 1, email: a@mail.example}
    output:
      value: {id: 1, email: fdfb69f983bfed36fabbafdd5984a981df7e7b7f0f109aad860731c90ef54edf}

  - name: plain JSON is a bad record
    input: {value: {id: 1}}
    failure: does not begin with a zero byte
