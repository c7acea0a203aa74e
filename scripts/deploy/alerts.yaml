# Prometheus alert rules for Shoal. Scrape every node's /metrics in a job whose name begins with
# "shoal", one job for each cluster. docs/monitoring.md says what to do about each alert.
groups:
  - name: shoal
    rules:
      - alert: ShoalDataLost
        expr: max by (job) (increase(shoal_data_loss_events_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A shard has lost data. "shoal events" says which, and when.

      # A node that is cut off sees nothing served, so this goes by what most nodes say.
      - alert: ShoalSlotsUnserved
        expr: quantile by (job) (0.5, shoal_cluster_slots_served) < 16384
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Some slots have no master, and their commands fail.

      - alert: ShoalNodesDown
        expr: quantile by (job) (0.5, shoal_nodes_down) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Some nodes do not answer their peers. "shoal status" names them.

      - alert: ShoalNotScraped
        expr: up{job=~"shoal.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."

      # With no third node there is no witness, and failover is never automatic.
      - alert: ShoalShardUnprotected
        expr: >
          shoal_shard_replicas > 0 and shoal_shard_slots > 0
          and on (job, instance) shoal_failover_ready == 0
          and on (job, instance) shoal_cluster_nodes >= 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The shard of {{ $labels.node }} could not survive a failure.

      - alert: ShoalFailoversRepeat
        expr: max by (job) (increase(shoal_failovers_total[30m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Masters keep failing. If none has died, hosts stall for longer than cluster-node-timeout.

      - alert: ShoalReplicaLags
        expr: shoal_replication_lag_entries > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} stays far behind its master {{ $labels.node }}."

      - alert: ShoalCommandsSlow
        expr: >
          histogram_quantile(0.99, sum by (job, node, shard, zone, le)
          (rate(shoal_command_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One command in a hundred takes over 100 ms on {{ $labels.node }}.

      - alert: ShoalFsyncSlow
        expr: histogram_quantile(0.9, rate(shoal_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One fsync in ten takes over 100 ms on {{ $labels.node }}.

      - alert: ShoalDiskUnwritable
        expr: shoal_node_labels and on (job, instance) shoal_disk_ok == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} cannot write its disk, and has stopped voting."

      - alert: ShoalCertificateExpires
        expr: min without (certificate) (shoal_tls_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: A TLS certificate of {{ $labels.node }} runs out within a week, or has.
