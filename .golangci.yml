version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - gocritic
    - intrange
    - lll
    - makezero
    - misspell
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    rules:
      - { linters: [lll], path: _test\.go, source: '`' } # a raw string cannot be wrapped
      - { linters: [lll], source: '`\w+:".*"`' } # nor can a struct tag
  settings:
    lll: { line-length: 120, tab-width: 4 }
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        viper:
          files: ["!**/config/*.go"]
          deny:
            - { pkg: github.com/spf13/viper, desc: only package config reads settings }
        layer-0: # types and utilities
          list-mode: lax
          files:
            - "${config-path}/internal/kafka/*.go"
            - "${config-path}/internal/kafka/recordbatch/**"
            - "${config-path}/internal/{datagen,eventqueue,extsort,jsondoc,logevent,memory}/**"
            - "${config-path}/internal/{parallel,record,retry,strictyaml,suggest,yamlschema}/**"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay, desc: imports must point down }
          allow:
            - github.com/kafkarelay/kafka-relay/internal/datagen
            - github.com/kafkarelay/kafka-relay/internal/eventqueue
            - github.com/kafkarelay/kafka-relay/internal/extsort
            - github.com/kafkarelay/kafka-relay/internal/jsondoc
            - github.com/kafkarelay/kafka-relay/internal/logevent
            - github.com/kafkarelay/kafka-relay/internal/memory
            - github.com/kafkarelay/kafka-relay/internal/parallel
            - github.com/kafkarelay/kafka-relay/internal/record
            - github.com/kafkarelay/kafka-relay/internal/retry
            - github.com/kafkarelay/kafka-relay/internal/strictyaml
            - github.com/kafkarelay/kafka-relay/internal/suggest
            - github.com/kafkarelay/kafka-relay/internal/yamlschema
            - github.com/kafkarelay/kafka-relay/internal/kafka$
            - github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch
        layer-1: # settings, steps and status
          list-mode: lax
          files:
            - "${config-path}/{config,transform}/**"
            - "${config-path}/relay/status/**"
            - "${config-path}/internal/{expression,lazyrecord,lookup,origin,ratelimit,step}/**"
            - "!${config-path}/transform/transformtest/**"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay, desc: imports must point down }
          allow:
            - github.com/kafkarelay/kafka-relay/internal/datagen
            - github.com/kafkarelay/kafka-relay/internal/eventqueue
            - github.com/kafkarelay/kafka-relay/internal/extsort
            - github.com/kafkarelay/kafka-relay/internal/jsondoc
            - github.com/kafkarelay/kafka-relay/internal/logevent
            - github.com/kafkarelay/kafka-relay/internal/memory
            - github.com/kafkarelay/kafka-relay/internal/parallel
            - github.com/kafkarelay/kafka-relay/internal/record
            - github.com/kafkarelay/kafka-relay/internal/retry
            - github.com/kafkarelay/kafka-relay/internal/strictyaml
            - github.com/kafkarelay/kafka-relay/internal/suggest
            - github.com/kafkarelay/kafka-relay/internal/yamlschema
            - github.com/kafkarelay/kafka-relay/internal/kafka$
            - github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch
            - github.com/kafkarelay/kafka-relay/internal/expression
            - github.com/kafkarelay/kafka-relay/internal/lazyrecord
            - github.com/kafkarelay/kafka-relay/internal/lookup
            - github.com/kafkarelay/kafka-relay/internal/origin
            - github.com/kafkarelay/kafka-relay/internal/ratelimit
            - github.com/kafkarelay/kafka-relay/internal/step
            - github.com/kafkarelay/kafka-relay/config
            - github.com/kafkarelay/kafka-relay/relay/status
            - github.com/kafkarelay/kafka-relay/transform$
            - github.com/kafkarelay/kafka-relay/transform/builtin
            - github.com/kafkarelay/kafka-relay/transform/schema
        layer-2: # clients, topics and in-flight state; the default for a new package under internal
          list-mode: lax
          files:
            - "${config-path}/{internal,producerpool}/**"
            - "${config-path}/transform/transformtest/**"
            - "${config-path}/relay/internal/{failover,fence,handover,inflight,runstate}/**"
            - "!${config-path}/internal/{command,monitor}/**"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay/cmd, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/command, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/monitor, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay$, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/atleastonce, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/destination, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/exactlyonce, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/groupsync, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/health, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/metadatasync, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/reader, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/source, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/twoway, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay/internal/worker, desc: imports must point down }
        layer-3: # the stages of the relay
          list-mode: lax
          files:
            - "${config-path}/relay/internal/{atleastonce,destination,exactlyonce,groupsync,health,metadatasync,reader,source,stopoffsets,twoway,worker}/**"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay/cmd, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/command, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/monitor, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/relay$, desc: imports must point down }
        layer-4: # the relay
          list-mode: lax
          files:
            - "${config-path}/relay/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay/cmd, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/command, desc: imports must point down }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/monitor, desc: imports must point down }
        monitor: # in layer 5
          list-mode: lax
          files:
            - "${config-path}/internal/monitor/**"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay/relay$, desc: monitoring reads only snapshots }
            - { pkg: github.com/kafkarelay/kafka-relay/producerpool, desc: monitoring reads only snapshots }
        kafka-libraries:
          files:
            - "${config-path}/{cmd,config,internal,producerpool,relay,transform}/**"
            - "!${config-path}/internal/{kafka/confluent,kafka/franz,kafkatest,command/demo}/**"
            - "!$test"
          deny:
            - { pkg: github.com/confluentinc/confluent-kafka-go/v2/kafka, desc: only an adapter uses a Kafka library }
            - { pkg: github.com/twmb/franz-go/pkg/kgo, desc: only an adapter uses a Kafka library }
            - { pkg: github.com/twmb/franz-go/pkg/kadm, desc: only an adapter uses a Kafka library }
            - { pkg: github.com/twmb/franz-go/pkg/kmsg, desc: only an adapter uses a Kafka library }
        adapters: # chosen in one place
          list-mode: lax
          files:
            - "${config-path}/{cmd,config,internal,producerpool,relay,transform}/**"
            - "!${config-path}/internal/client/factory/**"
            - "!$test"
          deny:
            - { pkg: github.com/kafkarelay/kafka-relay/internal/kafka/confluent, desc: use internal/client }
            - { pkg: github.com/kafkarelay/kafka-relay/internal/kafka/franz, desc: use internal/client }

formatters:
  enable: [gofumpt, golines]
  settings:
    golines: { max-len: 120, tab-len: 4, reformat-tags: false }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
