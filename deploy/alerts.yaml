# Prometheus alert rules, for a scrape interval of at most a minute.
#
# `job` and `namespace` are the scraper's labels; give each eventwait namespace a job of its own.
# Every instance repeats the gauges, so the rules take their maximum.
#
# A chart cannot read outside itself, so this file is both charts/eventwait/files/alerts.yaml and
# deploy/alerts.yaml. Keep them the same.
groups:
  - name: eventwait
    rules:
      # The other rules are blind when the instances are gone, and when Redis is away, since the
      # gauges then keep their last value. A job is remembered for a day, which spares knowing its name.
      - alert: EventwaitDown
        expr: |
          group by (job, namespace) (last_over_time(eventwait_ready[1d]))
          unless on (job, namespace) (
            eventwait_ready == 1 or eventwait_rebuild_needed == 1 or eventwait_rebuilding == 1
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No instance of eventwait is ready.
          description: >-
            Every instance of {{ $labels.job }} is gone, out of the scraper's reach, or cut off
            from Redis or Kafka. /readyz gives the cause. See EventwaitDown in docs/operations.md.

      - alert: EventwaitNotReady
        expr: |
          count by (job, namespace) (eventwait_ready == 0)
          and on (job, namespace) eventwait_ready == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Some instances of eventwait are not ready.
          description: >-
            The others carry on without {{ $value }} of the instances of {{ $labels.job }}.
            See EventwaitNotReady in docs/operations.md.

      - alert: EventwaitRebuildNeeded
        expr: max by (job, namespace) (eventwait_rebuild_needed) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: eventwait has stopped, and a person must act.
          description: >-
            {{ $labels.job }} needs a rebuild that it cannot or may not do by itself, and completes
            nothing until then. `eventwait status` gives the cause and the remedy.
            See EventwaitRebuildNeeded in docs/operations.md.

      # EventwaitDown is silent during a rebuild, so this is what reports a long outage.
      - alert: EventwaitRebuildSlow
        expr: |
          max by (job, namespace) (eventwait_rebuilding) == 1
          unless on (job, namespace) eventwait_rebuild_needed == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: eventwait has been rebuilding its store for ten minutes.
          description: >-
            {{ $labels.job }} is restoring Redis from Kafka, and new input waits. If
            eventwait_rebuild_offsets_left is not falling, the rebuild is stuck.
            See EventwaitRebuildSlow in docs/operations.md.

      # Not eventwait_frontier_stalled_seconds, which has no series when Kafka does not answer.
      - alert: EventwaitFrontierStalled
        expr: max by (job, namespace) (eventwait_frontier_delay_seconds) > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: eventwait's deadlines and reminders are held up.
          description: >-
            The frontier of {{ $labels.job }} is {{ $value | humanizeDuration }} behind.
            eventwait_frontier_stalled_seconds names the partitions that hold it back; if there
            are none, Kafka does not answer. See EventwaitFrontierStalled in docs/operations.md.

      # The inboxes of a busy service are never empty, and it may have nothing to publish. Stuck ones
      # never shrink, and their owner either holds the frontier back or fails and is not ready.
      - alert: EventwaitOutboxStuck
        expr: |
          max by (job, namespace) (eventwait_outbox_depth) > 0
          and on (job, namespace) (eventwait_frontier_delay_seconds > 60 or eventwait_ready == 0)
          unless on (job, namespace) (
            resets(eventwait_outbox_depth[5m]) > 0
            or eventwait_rebuilding == 1
            or eventwait_rebuild_needed == 1
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: eventwait is not committing the input that it has read.
          description: >-
            {{ $labels.job }} has batches of input that wait for the shards' owners ({{ $value }}).
            See EventwaitOutboxStuck in docs/operations.md.

      - alert: EventwaitConsumerLag
        expr: |
          sum by (job, namespace, topic) (
            max by (job, namespace, topic, partition) (eventwait_consumer_lag)
          ) > 10000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: eventwait is behind with its input.
          description: >-
            {{ $labels.job }} has {{ $value | humanize }} offsets of {{ $labels.topic }} still to
            apply. See EventwaitConsumerLag in docs/operations.md.

      # `increase` cannot see a refusal that came before the first scrape. The hour keeps a gap
      # in scraping from making an old series look new.
      - alert: EventwaitDeadLetters
        expr: |
          sum by (job, namespace, error) (
            (
              eventwait_dead_letters_total
              unless last_over_time(eventwait_dead_letters_total[1h] offset 15m)
            )
            or increase(eventwait_dead_letters_total[15m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: eventwait has refused records.
          description: >-
            {{ $labels.job }} refused records as {{ $labels.error }} in the last 15 minutes. The
            dead letters give each cause. See EventwaitDeadLetters in docs/operations.md.

      # Ten points under the default `memory_limit`. A limit of 0 means that Redis has none.
      - alert: EventwaitStoreNearlyFull
        expr: |
          max by (job, namespace) (
            eventwait_store_used_bytes / (eventwait_store_limit_bytes > 0)
          ) > 0.75
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: eventwait's Redis is nearly full.
          description: >-
            The fullest Redis node of {{ $labels.job }} is at {{ $value | humanizePercentage }} of
            maxmemory. Registrations are refused above `memory_limit`, by default 85%.
            See EventwaitStoreNearlyFull in docs/operations.md.

      # One alert for each cause, so that each can be silenced alone.
      - alert: EventwaitWarning
        expr: max by (job, namespace, cause) (eventwait_warnings) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: eventwait has a warning about an event topic or the schema registry.
          description: >-
            {{ $labels.job }} warns of {{ $labels.cause }}. `eventwait status` names the topic and
            the remedy. See EventwaitWarning in docs/operations.md.
