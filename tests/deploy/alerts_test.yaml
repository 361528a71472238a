# Cases for `promtool test rules`. Series have a sample a minute. A case that must not fire looks
# at its whole length, and not only at its end.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: EventwaitDown fires once every instance is gone, whatever other jobs do
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 1x10 stale
      - series: eventwait_ready{job="ew", instance="b"}
        values: 1x5 stale
      - series: eventwait_ready{job="other", instance="c"}
        values: 1x180
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDown", alertstate="firing"}[1d])
        eval_time: 10m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitDown", alertstate="firing"})
        eval_time: 3h
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitDown fires when no instance is ready
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 1x10 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDown", alertstate="firing"}[1d])
        eval_time: 14m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitDown", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitDown tells Kubernetes namespaces apart
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a", namespace="live"}
        values: 1 1 stale
      - series: eventwait_ready{job="ew", instance="b", namespace="staging"}
        values: 1x20
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitDown", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="ew", namespace="live"}', value: 1}]

  - name: EventwaitDown ignores a start, and an instance that is replaced
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 0 1x10 stale
      - series: eventwait_ready{job="ew", instance="b"}
        values: _x12 0 1x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDown", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitDown leaves a wait for a rebuild to its own alert
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 0x30
      - series: eventwait_rebuild_needed{job="ew", instance="a"}
        values: 1x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDown", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitDown leaves a rebuild in progress to its own alert
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 0x30
      - series: eventwait_rebuilding{job="ew", instance="a"}
        values: 1x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDown", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitNotReady fires for one instance among others
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 1x30
      - series: eventwait_ready{job="ew", instance="b"}
        values: 1x5 0x25
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitNotReady", alertstate="firing"}[1d])
        eval_time: 14m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitNotReady", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitNotReady leaves it to EventwaitDown when none is ready
    interval: 1m
    input_series:
      - series: eventwait_ready{job="ew", instance="a"}
        values: 0x30
      - series: eventwait_ready{job="ew", instance="b"}
        values: 0x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitNotReady", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitRebuildNeeded fires once, though only some instances have noticed
    interval: 1m
    input_series:
      - series: eventwait_rebuild_needed{job="ew", instance="a"}
        values: 0x4 1x5
      - series: eventwait_rebuild_needed{job="ew", instance="b"}
        values: 0x4 1x5
      - series: eventwait_rebuild_needed{job="ew", instance="c"}
        values: 0x10
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitRebuildNeeded", alertstate="firing"}[1d])
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitRebuildNeeded", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitRebuildNeeded ignores a sound store
    interval: 1m
    input_series:
      - series: eventwait_rebuild_needed{job="ew", instance="a"}
        values: 0x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitRebuildNeeded", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitFrontierStalled fires even if no partition is named
    interval: 1m
    input_series:
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 0+60x20
      - series: eventwait_frontier_delay_seconds{job="ew", instance="b"}
        values: 0+60x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitFrontierStalled", alertstate="firing"}[1d])
        eval_time: 6m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitFrontierStalled", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitFrontierStalled ignores a stall that passes
    interval: 1m
    input_series:
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 0.1 0.2 30 90 150 0.1x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitFrontierStalled", alertstate="firing"}[1d])
        eval_time: 20m
        exp_samples: []

  - name: EventwaitOutboxStuck fires once when the inboxes fill and the frontier stands still
    interval: 1m
    input_series:
      - series: eventwait_outbox_depth{job="ew", instance="a"}
        values: 0+16x20
      - series: eventwait_outbox_depth{job="ew", instance="b"}
        values: 0+16x20
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 0+60x20
      - series: eventwait_frontier_delay_seconds{job="ew", instance="b"}
        values: 0+60x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"}[1d])
        eval_time: 6m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitOutboxStuck fires when an owner keeps failing
    interval: 1m
    input_series:
      - series: eventwait_outbox_depth{job="ew", instance="a"}
        values: 3x20
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 1x20
      - series: eventwait_ready{job="ew", instance="a"}
        values: 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"}[1d])
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitOutboxStuck ignores a busy service that has nothing to publish
    interval: 1m
    input_series:
      - series: eventwait_outbox_depth{job="ew", instance="a"}
        values: 16x30
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 1x30
      - series: eventwait_ready{job="ew", instance="a"}
        values: 1x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitOutboxStuck ignores a backlog that is being worked off
    interval: 1m
    input_series:
      - series: eventwait_outbox_depth{job="ew", instance="a"}
        values: 40 90 20 40 90 20 40 90 20 40 90 20 40 90 20
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 3600x14
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"}[1d])
        eval_time: 14m
        exp_samples: []

  - name: EventwaitOutboxStuck ignores a stalled frontier with empty inboxes
    interval: 1m
    input_series:
      - series: eventwait_outbox_depth{job="ew", instance="a"}
        values: 0x30
      - series: eventwait_frontier_delay_seconds{job="ew", instance="a"}
        values: 0+60x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitOutboxStuck leaves a rebuild to its own alerts
    interval: 1m
    input_series:
      - series: eventwait_outbox_depth{job="ew", instance="a"}
        values: 3x30
      - series: eventwait_ready{job="ew", instance="a"}
        values: 0x30
      - series: eventwait_rebuilding{job="ew", instance="a"}
        values: 1x14 0x15
      - series: eventwait_rebuild_needed{job="ew", instance="a"}
        values: 0x14 1x15
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitOutboxStuck", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitConsumerLag fires on the sum of a topic's partitions
    interval: 1m
    input_series:
      - series: eventwait_consumer_lag{job="ew", instance="a", topic="events", partition="0"}
        values: 6000x20
      - series: eventwait_consumer_lag{job="ew", instance="a", topic="events", partition="1"}
        values: 6000x20
      - series: eventwait_consumer_lag{job="ew", instance="a", topic="commands", partition="0"}
        values: 5x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitConsumerLag", alertstate="firing"}[1d])
        eval_time: 9m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitConsumerLag", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="ew", topic="events"}', value: 1}]

  - name: EventwaitConsumerLag ignores that each instance repeats the lag
    interval: 1m
    input_series:
      - series: eventwait_consumer_lag{job="ew", instance="a", topic="events", partition="0"}
        values: 6000x20
      - series: eventwait_consumer_lag{job="ew", instance="b", topic="events", partition="0"}
        values: 6000x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitConsumerLag", alertstate="firing"}[1d])
        eval_time: 20m
        exp_samples: []

  - name: EventwaitDeadLetters fires for the refusal with which the series first appears
    interval: 1m
    input_series:
      - series: eventwait_dead_letters_total{job="ew", instance="a", error="invalid"}
        values: _x5 1x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDeadLetters", alertstate="firing"}[1d])
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitDeadLetters", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{job="ew", error="invalid"}', value: 1}]

  - name: EventwaitDeadLetters fires for a later refusal
    interval: 1m
    input_series:
      - series: eventwait_dead_letters_total{job="ew", instance="a", error="invalid"}
        values: 0x30 1x10
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDeadLetters", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitDeadLetters", alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: '{job="ew", error="invalid"}', value: 1}]

  - name: EventwaitDeadLetters ends, and does not return after a gap in scraping
    interval: 1m
    input_series:
      - series: eventwait_dead_letters_total{job="ew", instance="a", error="invalid"}
        values: 1x40 stale _x10 1x40
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDeadLetters", alertstate="firing"}[70m])
        eval_time: 90m
        exp_samples: []

  - name: EventwaitDeadLetters ignores a series that appears at zero
    interval: 1m
    input_series:
      - series: eventwait_dead_letters_total{job="ew", instance="a", error="invalid"}
        values: _x5 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitDeadLetters", alertstate="firing"}[1d])
        eval_time: 25m
        exp_samples: []

  - name: EventwaitStoreNearlyFull fires before registrations are refused
    interval: 1m
    input_series:
      - series: eventwait_store_used_bytes{job="ew", instance="a"}
        values: 80x10
      - series: eventwait_store_limit_bytes{job="ew", instance="a"}
        values: 100x10
      - series: eventwait_store_used_bytes{job="ew", instance="b"}
        values: 80x10
      - series: eventwait_store_limit_bytes{job="ew", instance="b"}
        values: 100x10
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitStoreNearlyFull", alertstate="firing"}[1d])
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitStoreNearlyFull", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitStoreNearlyFull ignores a store with room, however many instances report it
    interval: 1m
    input_series:
      - series: eventwait_store_used_bytes{job="ew", instance="a"}
        values: 70x20
      - series: eventwait_store_limit_bytes{job="ew", instance="a"}
        values: 100x20
      - series: eventwait_store_used_bytes{job="ew", instance="b"}
        values: 70x20
      - series: eventwait_store_limit_bytes{job="ew", instance="b"}
        values: 100x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitStoreNearlyFull", alertstate="firing"}[1d])
        eval_time: 20m
        exp_samples: []

  - name: EventwaitStoreNearlyFull ignores a Redis without maxmemory
    interval: 1m
    input_series:
      - series: eventwait_store_used_bytes{job="ew", instance="a"}
        values: 80x20
      - series: eventwait_store_limit_bytes{job="ew", instance="a"}
        values: 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitStoreNearlyFull", alertstate="firing"}[1d])
        eval_time: 20m
        exp_samples: []

  - name: EventwaitRebuildSlow fires though one instance has taken over from another
    interval: 1m
    input_series:
      - series: eventwait_rebuilding{job="ew", instance="a"}
        values: 1x4 stale
      - series: eventwait_rebuilding{job="ew", instance="b"}
        values: _x4 1x20
      - series: eventwait_rebuild_needed{job="ew", instance="b"}
        values: 0x24
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitRebuildSlow", alertstate="firing"}[1d])
        eval_time: 9m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitRebuildSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="ew"}', value: 1}]

  - name: EventwaitRebuildSlow ignores a rebuild that soon ends
    interval: 1m
    input_series:
      - series: eventwait_rebuilding{job="ew", instance="a"}
        values: 0 1x8 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitRebuildSlow", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitRebuildSlow leaves a rebuild that waits for a person to its own alert
    interval: 1m
    input_series:
      - series: eventwait_rebuilding{job="ew", instance="a"}
        values: 1x30
      - series: eventwait_rebuild_needed{job="ew", instance="b"}
        values: 1x30
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitRebuildSlow", alertstate="firing"}[1d])
        eval_time: 30m
        exp_samples: []

  - name: EventwaitWarning fires once for a cause, however many instances report it
    interval: 1m
    input_series:
      - series: eventwait_warnings{job="ew", instance="a", cause="unreadable-topic"}
        values: 2x20
      - series: eventwait_warnings{job="ew", instance="b", cause="unreadable-topic"}
        values: 2x20
      - series: eventwait_warnings{job="ew", instance="a", cause="schema-registry"}
        values: 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitWarning", alertstate="firing"}[1d])
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="EventwaitWarning", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{job="ew", cause="unreadable-topic"}', value: 1}]

  - name: EventwaitWarning ignores a registry that is soon back
    interval: 1m
    input_series:
      - series: eventwait_warnings{job="ew", instance="a", cause="schema-registry"}
        values: 0 1x2 0x20
    promql_expr_test:
      - expr: last_over_time(ALERTS{alertname="EventwaitWarning", alertstate="firing"}[1d])
        eval_time: 20m
        exp_samples: []
