# Prometheus rules for every job with "relay" in its name. The chart restricts them to its own pods.
groups:
  - name: kafka-relay
    rules:
      - alert: KafkaRelayDown
        expr: absent(up{job=~".*relay.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No relay can be scraped. If it is in a crash loop, its last log line names the bad record or invalid setting.
      - alert: KafkaRelayStuck
        expr: kafka_relay_stuck{job=~".*relay.*"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} makes no progress. Its /readyz response has the reason."
      - alert: KafkaRelayPaused
        expr: kafka_relay_paused_partitions{job=~".*relay.*", reason="bad_record"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has paused a partition at a bad record, which its /readyz response names. Fix the cause, or add the record to skip_records."
      - alert: KafkaRelayFenced
        expr: max by (job) (kafka_relay_fenced{job=~".*relay.*"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A failover has fenced the relay, so it replicates nothing. Fail back, or lift the fence if it was a mistake.
      - alert: KafkaRelayDestinationDown
        expr: min by (job, destination) (kafka_relay_destination_up{job=~".*relay.*"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Destination {{ $labels.destination }} is down. If it is in a failover or balance group, its records go to the group's other destinations."
      - alert: KafkaRelayLostOffsets
        # Lost offsets are often counted before the first scrape, so increase() would miss them.
        expr: >-
          kafka_relay_lost_offsets_total{job=~".*relay.*"} > 0
          unless kafka_relay_lost_offsets_total{job=~".*relay.*"} == kafka_relay_lost_offsets_total{job=~".*relay.*"} offset 30m
        labels: {severity: critical}
        annotations:
          summary: Data loss. The source deleted records before they were relayed. The log of {{ $labels.instance }} has their offsets.
      - alert: KafkaRelayBehind
        expr: max by (job, topic) (kafka_relay_lag_seconds{job=~".*relay.*"}) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Consumer lag on topic {{ $labels.topic }} is {{ $value | humanizeDuration }}. The status page names the bottleneck."
      - alert: KafkaRelayGroupSyncStale
        expr: >-
          max by (job, group) (kafka_relay_group_sync_age_seconds{job=~".*relay.*"}
          > ignoring (group) group_left 60 + 2 * kafka_relay_group_sync_interval_seconds{job=~".*relay.*"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The offsets of consumer group {{ $labels.group }} on the destination are {{ $value | humanizeDuration }} old. The status page has the reason."
      - alert: KafkaRelayGroupSyncFailing
        # A relay that has never listed the groups exports no sync age.
        expr: kafka_relay_group_sync_failing{job=~".*relay.*"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot sync consumer groups. Its status page has the reason."
      - alert: KafkaRelayMetadataSyncFailing
        expr: kafka_relay_metadata_sync_failing{job=~".*relay.*"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "sync.{{ $labels.setting }} fails on {{ $labels.instance }}, so the destination may be outdated. Its log has the reason."
      - alert: KafkaRelayBadRecords
        # increase() would also miss bad records that are counted before the first scrape.
        expr: >-
          sum by (job, topic) (kafka_relay_failed_records_total{job=~".*relay.*"} > 0
          unless kafka_relay_failed_records_total{job=~".*relay.*"} == kafka_relay_failed_records_total{job=~".*relay.*"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Records of topic {{ $labels.topic }} have failed. The errors are in the log and in the dead-letter topic.
      - alert: KafkaRelayReloadFailed
        expr: max without (state) (kafka_relay_settings_outdated{job=~".*relay.*"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still runs its previous settings, because a reload has failed or is waiting. Its /readyz response has the reason."
      - alert: KafkaRelayMixedFleet
        # Each consumer group has its own fingerprints, and one job may have several groups.
        expr: >-
          count by (job, group) (count by (job, group, fingerprint) (kafka_relay_steps_info{job=~".*relay.*"})) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The relays of group {{ $labels.group }} run different steps or hash secrets, so a record's output depends on its partition."
      - alert: KafkaRelayLosesPartitions
        expr: sum by (job) (increase(kafka_relay_rebalances_total{job=~".*relay.*", event="lost"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Relays repeatedly lose their partition assignments, which causes duplicates.
