# promtool test rules deploy/prometheus/tests/*.yml
rule_files: [../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [deixis-service, deixis-quality, deixis-service-alerts, deixis-quality-alerts]

tests:
  - name: one worker goes, and then the other
    interval: 1m
    input_series:
      - {series: 'deixis_model_info{job="deixis", instance="a"}', values: 1x9 stale}
      - {series: 'deixis_model_info{job="deixis", instance="b"}', values: 1x19 stale}
      - {series: 'up{job="deixis", instance="a"}', values: 1x9 0x20}
      - {series: 'up{job="deixis", instance="b"}', values: 1x19 0x10}
      - {series: 'up{job="another", instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: DeixisWorkerDown, eval_time: 12m}
      - alertname: DeixisWorkerDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: deixis, instance: a}
            exp_annotations: {summary: The worker at a cannot be scraped., runbook: docs/runbook.md#deixisworkerdown}
      - {alertname: DeixisNoWorkers, eval_time: 21m}
      - alertname: DeixisNoWorkers
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: &no_workers
              summary: No worker is running, or none can be scraped.
              runbook: docs/runbook.md#deixisnoworkers

  - name: one deployment's workers do not hide the loss of another's
    interval: 1m
    input_series:
      - {series: 'deixis_model_info{deployment="east", instance="a"}', values: 1x4 stale}
      - {series: 'deixis_model_info{deployment="west", instance="b"}', values: 1x10}
    alert_rule_test:
      - alertname: DeixisNoWorkers
        eval_time: 8m
        exp_alerts: [{exp_labels: {severity: critical, deployment: east}, exp_annotations: *no_workers}]

  - name: a rebalance, one worker cut off, and then the brokers gone
    interval: 1m
    input_series:
      - {series: 'deixis_ready{instance="a"}', values: 1 0 1 0x10}
      - {series: 'deixis_ready{instance="b"}', values: 1 0 1x5 0x5}
    alert_rule_test:
      - {alertname: DeixisKafkaUnreachable, eval_time: 7m}
      - alertname: DeixisKafkaUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker is reading from Kafka., runbook: docs/runbook.md#deixiskafkaunreachable}

  - name: a quiet night, and then a backlog that nobody answers
    interval: 1m
    input_series:
      - {series: 'deixis_utterances_total{instance="a"}', values: 0+600x5 3000x25}
      - {series: 'deixis_lag_records{instance="a", input="utterances", topic="shop.asr.utterances", partition="0"}', values: 9x5 0x14 50+50x10}
      - {series: 'deixis_lag_records{instance="a", input="screens", topic="shop.screen.states", partition="0"}', values: 7x30}
    alert_rule_test:
      - {alertname: DeixisStalled, eval_time: 5m}
      - {alertname: DeixisStalled, eval_time: 19m}
      - alertname: DeixisStalled
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Utterances are waiting, and none is being answered.
              runbook: docs/runbook.md#deixisstalled

  - name: a minute of old answers, and then they stay old
    interval: 1m
    input_series:
      - {series: 'deixis_answer_age_seconds_bucket{le="0.1"}', values: 0+100x4 400+100x15 1900x20}
      - {series: 'deixis_answer_age_seconds_bucket{le="5.0"}', values: 0+100x4 400+100x15 1900x20}
      - {series: 'deixis_answer_age_seconds_bucket{le="15.0"}', values: 0+100x41}
      - {series: 'deixis_answer_age_seconds_bucket{le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: DeixisFallingBehind, eval_time: 16m}
      - alertname: DeixisFallingBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: One answer in a hundred takes over 5 s.
              runbook: docs/runbook.md#deixisfallingbehind

  - name: Redis fails over, and later stays away from one worker
    interval: 1m
    input_series:
      - {series: 'deixis_redis_up{instance="a"}', values: 1 1 0 1 1 1 0x5}
      - {series: 'deixis_redis_up{instance="b"}', values: 1 1 0 1x8}
    alert_rule_test:
      - {alertname: DeixisRedisDown, eval_time: 4m}
      - alertname: DeixisRedisDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A worker cannot use Redis, so it answers without context.
              runbook: docs/runbook.md#deixisredisdown

  - name: shares are of all answers, however unequal the workers
    interval: 1m
    input_series:
      - {series: 'deixis_utterances_total{instance="busy", context_status="joined"}', values: 0+1000x20 20950+950x19}
      - {series: 'deixis_utterances_total{instance="busy", context_status="degraded"}', values: 0x20 50+50x19}
      - {series: 'deixis_utterances_total{instance="idle", context_status="degraded"}', values: 0+2x20 40x19}
      - {series: 'deixis_late_screens_total{instance="busy"}', values: 0+5x20 105+5x19}
      - {series: 'deixis_late_prompts_total{instance="busy"}', values: 0x20 9+9x19}
      - {series: 'deixis_dead_letters_total{topic="screen.states", cause="invalid"}', values: 0x20 20+20x19}
      - {series: 'deixis_dead_letters_total{topic="asr.utterances", cause="forgotten"}', values: 0+50x40}
      - {series: 'deixis_dead_letters_total{topic="asr.utterances", cause="not_json"}', values: 0+0.5x40}
    alert_rule_test:
      - {alertname: DeixisAnswersDegraded, eval_time: 20m}
      - {alertname: DeixisContextLate, eval_time: 20m}
      - {alertname: DeixisDeadLetters, eval_time: 20m}
      - alertname: DeixisAnswersDegraded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 5% of answers are degraded., runbook: docs/runbook.md#deixisanswersdegraded}
      - alertname: DeixisContextLate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of answers were given before their screen or prompt arrived.
              runbook: docs/runbook.md#deixiscontextlate
      - alertname: DeixisDeadLetters
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, topic: screen.states, cause: invalid}
            exp_annotations:
              summary: Records of screen.states keep being refused as invalid.
              runbook: docs/runbook.md#deixisdeadletters

  - name: records are found missing before a new worker's first scrape
    interval: 1m
    input_series:
      - {series: 'deixis_skipped_records_total{instance="a", topic="asr.utterances", cause="deleted"}', values: 0x60}
      - {series: 'deixis_skipped_records_total{instance="b", topic="asr.utterances", cause="deleted"}', values: _x10 70x50}
    alert_rule_test:
      - {alertname: DeixisRecordsSkipped, eval_time: 9m}
      - alertname: DeixisRecordsSkipped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, topic: asr.utterances, cause: deleted}
            exp_annotations:
              summary: Kafka deleted records of asr.utterances before they were read.
              runbook: docs/runbook.md#deixisrecordsskipped
      - {alertname: DeixisRecordsSkipped, eval_time: 50m}

  - name: a rolling restart, and later a worker that keeps dying
    interval: 1m
    input_series:
      - {series: 'deixis_rebalances_total{instance="a"}', values: 1+2x10 21x29 22+1x40}
    alert_rule_test:
      - {alertname: DeixisRebalancing, eval_time: 35m}
      - alertname: DeixisRebalancing
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Partitions keep moving between workers., runbook: docs/runbook.md#deixisrebalancing}

  - name: a bundle is missing for a while, and later a canary raises
    interval: 1m
    input_series:
      - {series: 'deixis_rollout_failing{instance="a"}', values: 0x2 1x9 0x30}
      - {series: 'deixis_trial_failures_total{instance="a", model="new"}', values: 0x25 1+1x15}
    alert_rule_test:
      - {alertname: DeixisRolloutFailing, eval_time: 5m}
      - alertname: DeixisRolloutFailing
        eval_time: 10m
        exp_alerts: &failing
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A worker cannot load a model of the rollout, or the one on trial keeps raising.
              runbook: docs/runbook.md#deixisrolloutfailing
      - {alertname: DeixisRolloutFailing, eval_time: 20m}
      - {alertname: DeixisRolloutFailing, eval_time: 35m, exp_alerts: *failing}
