# promtool test rules: each alert fires for its trouble, and none for a cluster that is well.
rule_files: [../../scripts/deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster, a loss long ago, one failover, a node that is cut off, and a pair with no witness
    interval: 1m
    input_series:
      - {series: 'up{job="shoal", instance="a"}', values: 1x40}
      - {series: 'up{job="other", instance="x"}', values: 0x40}
      - {series: 'shoal_data_loss_events_total{job="shoal", instance="a"}', values: 2x40}
      - {series: 'shoal_failovers_total{job="shoal", instance="a"}', values: 0x20 1x20}
      - {series: 'shoal_cluster_slots_served{job="shoal", instance="a"}', values: 16384x40}
      - {series: 'shoal_cluster_slots_served{job="shoal", instance="b"}', values: 16384x40}
      - {series: 'shoal_cluster_slots_served{job="shoal", instance="c"}', values: 0x40}
      - {series: 'shoal_nodes_down{job="shoal", instance="a"}', values: 0x30 1 0x9}
      - {series: 'shoal_shard_replicas{job="shoal-pair", instance="p"}', values: 1x40}
      - {series: 'shoal_shard_slots{job="shoal-pair", instance="p"}', values: 16384x40}
      - {series: 'shoal_failover_ready{job="shoal-pair", instance="p"}', values: 0x40}
      - {series: 'shoal_cluster_nodes{job="shoal-pair", instance="p"}', values: 2x40}
      - {series: 'shoal_shard_replicas{job="shoal", instance="a"}', values: 0x40}
      - {series: 'shoal_shard_slots{job="shoal", instance="a"}', values: 16384x40}
      - {series: 'shoal_failover_ready{job="shoal", instance="a"}', values: 0x40}
      - {series: 'shoal_cluster_nodes{job="shoal", instance="a"}', values: 3x40}
      - {series: 'shoal_replication_lag_entries{job="shoal", instance="a"}', values: 3x29 5000 5000 3x9}
      - {series: 'shoal_command_duration_seconds_bucket{job="shoal", le="0.1"}', values: 0+999x40}
      - {series: 'shoal_command_duration_seconds_bucket{job="shoal", le="0.25"}', values: 0+1000x40}
      - {series: 'shoal_command_duration_seconds_bucket{job="shoal", le="+Inf"}', values: 0+1000x40}
      - {series: 'shoal_fsync_duration_seconds_bucket{job="shoal", le="0.1"}', values: 0x40}
      - {series: 'shoal_fsync_duration_seconds_bucket{job="shoal", le="+Inf"}', values: 0x40}
      - {series: 'shoal_node_labels{job="shoal", instance="a"}', values: 1x40}
      - {series: 'shoal_disk_ok{job="shoal", instance="a"}', values: 1x40}
      - {series: 'shoal_tls_certificate_expiry_timestamp_seconds{job="shoal", certificate="server"}', values: 700000x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: every trouble at once
    interval: 1m
    input_series:
      - {series: 'up{job="shoal", instance="b"}', values: 0x20}
      # The node that tells of the loss was away for five minutes.
      - {series: 'shoal_data_loss_events_total{job="shoal", instance="a"}', values: 1x9 _x5 2x5}
      - {series: 'shoal_failovers_total{job="shoal", instance="a"}', values: 0x5 1x5 2x5 3x5}
      - {series: 'shoal_cluster_slots_served{job="shoal", instance="a"}', values: 10922x20}
      - {series: 'shoal_nodes_down{job="shoal", instance="a"}', values: 2x20}
      - {series: 'shoal_shard_replicas{job="shoal", instance="a", node="n", shard="s", zone="z"}', values: 1x20}
      - {series: 'shoal_shard_slots{job="shoal", instance="a", node="n", shard="s", zone="z"}', values: 5461x20}
      - {series: 'shoal_failover_ready{job="shoal", instance="a"}', values: 0x20}
      - {series: 'shoal_cluster_nodes{job="shoal", instance="a"}', values: 6x20}
      - {series: 'shoal_replication_lag_entries{job="shoal", node="n", replica="r"}', values: 5000x20}
      - {series: 'shoal_command_duration_seconds_bucket{job="shoal", node="n", command="set", le="0.1"}', values: 0+950x20}
      - {series: 'shoal_command_duration_seconds_bucket{job="shoal", node="n", command="set", le="0.25"}', values: 0+1000x20}
      - {series: 'shoal_command_duration_seconds_bucket{job="shoal", node="n", command="set", le="+Inf"}', values: 0+1000x20}
      - {series: 'shoal_fsync_duration_seconds_bucket{job="shoal", node="n", le="0.1"}', values: 0+30x20}
      - {series: 'shoal_fsync_duration_seconds_bucket{job="shoal", node="n", le="0.25"}', values: 0+60x20}
      - {series: 'shoal_fsync_duration_seconds_bucket{job="shoal", node="n", le="+Inf"}', values: 0+60x20}
      - {series: 'shoal_node_labels{job="shoal", instance="a", node="n"}', values: 1x20}
      - {series: 'shoal_disk_ok{job="shoal", instance="a"}', values: 0x20}
      - {series: 'shoal_tls_certificate_expiry_timestamp_seconds{job="shoal", node="n", certificate="server"}', values: 700000x20}
      - {series: 'shoal_tls_certificate_expiry_timestamp_seconds{job="shoal", node="n", certificate="client"}', values: 500000x20}
    promql_expr_test:
      - expr: count by (alertname, severity, node) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ShoalDataLost", severity="critical"}', value: 1}
          - {labels: '{alertname="ShoalSlotsUnserved", severity="critical"}', value: 1}
          - {labels: '{alertname="ShoalNodesDown", severity="warning"}', value: 1}
          - {labels: '{alertname="ShoalNotScraped", severity="warning"}', value: 1}
          - {labels: '{alertname="ShoalFailoversRepeat", severity="warning"}', value: 1}
          - {labels: '{alertname="ShoalShardUnprotected", severity="warning", node="n"}', value: 1}
          - {labels: '{alertname="ShoalReplicaLags", severity="warning", node="n"}', value: 1}
          - {labels: '{alertname="ShoalCommandsSlow", severity="warning", node="n"}', value: 1}
          - {labels: '{alertname="ShoalFsyncSlow", severity="warning", node="n"}', value: 1}
          - {labels: '{alertname="ShoalDiskUnwritable", severity="critical", node="n"}', value: 1}
          - {labels: '{alertname="ShoalCertificateExpires", severity="warning", node="n"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: ShoalShardUnprotected
        exp_alerts:
          - exp_labels: {severity: warning, job: shoal, instance: a, node: "n", shard: s, zone: z}
            exp_annotations: {summary: The shard of n could not survive a failure.}
