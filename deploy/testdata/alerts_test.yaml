# For promtool test rules. No alert fires for a healthy relay, and each fires for its own fault.
rule_files: [../helm/kafka-relay/files/alerts.yaml]
tests:
  - name: healthy, with old lost offsets
    interval: 1m
    input_series:
      - {series: 'up{job="relay",instance="a"}', values: 1x60}
      - {series: 'kafka_relay_fenced{job="relay",instance="a"}', values: 0x60}
      - {series: 'kafka_relay_stuck{job="relay",instance="a"}', values: 0x56 1 1 0 0}
      - {series: 'kafka_relay_paused_partitions{job="relay",instance="a",reason="setting"}', values: 5x60}
      - {series: 'kafka_relay_paused_partitions{job="relay",instance="a",reason="bad_record"}', values: 0x60}
      - {series: 'kafka_relay_destination_up{job="relay",instance="a",destination="d"}', values: 1x54 0x6}
      - {series: 'kafka_relay_lost_offsets_total{job="relay",instance="a"}', values: 7x60}
      - {series: 'kafka_relay_lag_seconds{job="relay",instance="a",topic="t"}', values: 2x60}
      - {series: 'kafka_relay_group_sync_age_seconds{job="relay",instance="a",group="app"}', values: 300x60}
      - {series: 'kafka_relay_group_sync_interval_seconds{job="relay",instance="a"}', values: 600x60}
      - {series: 'kafka_relay_group_sync_failing{job="relay",instance="a"}', values: 0x55 1x5}
      - {series: 'kafka_relay_metadata_sync_failing{job="relay",instance="a",setting="acls"}', values: 0x55 1x5}
      - {series: 'kafka_relay_failed_records_total{job="relay",instance="a",topic="t"}', values: 3x60}
      - {series: 'kafka_relay_rebalances_total{job="relay",instance="a",event="assigned"}', values: 0+1x60}
      - {series: 'kafka_relay_settings_outdated{job="relay",instance="a",state="pending"}', values: 0x55 1x5}
      - {series: 'kafka_relay_steps_info{job="relay",instance="a",group="g",fingerprint="1"}', values: 1x60}
      - {series: 'kafka_relay_steps_info{job="relay",instance="b",group="g",fingerprint="1"}', values: 1x60}
      - {series: 'kafka_relay_steps_info{job="relay",instance="c",group="h",fingerprint="2"}', values: 1x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 58m, exp_samples: []}
  - name: all faults at once
    interval: 1m
    input_series:
      - {series: 'up{job="relay",instance="a"}', values: 0x60}
      - {series: 'kafka_relay_fenced{job="relay",instance="a"}', values: 1x60}
      - {series: 'kafka_relay_stuck{job="relay",instance="a"}', values: 1x60}
      - {series: 'kafka_relay_paused_partitions{job="relay",instance="a",reason="bad_record"}', values: 1x60}
      - {series: 'kafka_relay_destination_up{job="relay",instance="a",destination="d"}', values: 0x60}
      - {series: 'kafka_relay_lost_offsets_total{job="relay",instance="a"}', values: 7x60}
      - {series: 'kafka_relay_lag_seconds{job="relay",instance="a",topic="t"}', values: 300+60x60}
      - {series: 'kafka_relay_group_sync_age_seconds{job="relay",instance="a",group="app"}', values: 0+60x60}
      - {series: 'kafka_relay_group_sync_interval_seconds{job="relay",instance="a"}', values: 5x60}
      - {series: 'kafka_relay_group_sync_failing{job="relay",instance="a"}', values: 1x60}
      - {series: 'kafka_relay_metadata_sync_failing{job="relay",instance="a",setting="acls"}', values: 1x60}
      - {series: 'kafka_relay_failed_records_total{job="relay",instance="a",topic="t"}', values: _x10 3x50}
      - {series: 'kafka_relay_rebalances_total{job="relay",instance="a",event="lost"}', values: 0+1x60}
      - {series: 'kafka_relay_settings_outdated{job="relay",instance="a",state="failed"}', values: 1x60}
      - {series: 'kafka_relay_steps_info{job="relay",instance="a",group="g",fingerprint="1"}', values: 1x60}
      - {series: 'kafka_relay_steps_info{job="relay",instance="b",group="g",fingerprint="2"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KafkaRelayDown"}', value: 1}
          - {labels: '{alertname="KafkaRelayStuck"}', value: 1}
          - {labels: '{alertname="KafkaRelayFenced"}', value: 1}
          - {labels: '{alertname="KafkaRelayPaused"}', value: 1}
          - {labels: '{alertname="KafkaRelayDestinationDown"}', value: 1}
          - {labels: '{alertname="KafkaRelayLostOffsets"}', value: 1}
          - {labels: '{alertname="KafkaRelayBehind"}', value: 1}
          - {labels: '{alertname="KafkaRelayGroupSyncStale"}', value: 1}
          - {labels: '{alertname="KafkaRelayGroupSyncFailing"}', value: 1}
          - {labels: '{alertname="KafkaRelayMetadataSyncFailing"}', value: 1}
          - {labels: '{alertname="KafkaRelayBadRecords"}', value: 1}
          - {labels: '{alertname="KafkaRelayReloadFailed"}', value: 1}
          - {labels: '{alertname="KafkaRelayMixedFleet"}', value: 1}
          - {labels: '{alertname="KafkaRelayLosesPartitions"}', value: 1}
