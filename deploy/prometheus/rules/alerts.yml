# Each alert has an entry in docs/runbook.md. `keep_firing_for` needs Prometheus 2.42 or later.
groups:
  - name: deixis-service-alerts
    rules:
      # The first half tells deployments apart; the second goes on for as long as there is no worker at all.
      - alert: DeixisNoWorkers
        expr: |
          (
            group by (deployment) (max_over_time(deixis_model_info[6h]))
            unless group by (deployment) (deixis_model_info)
          ) or absent(deixis_model_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, or none can be scraped.
          runbook: docs/runbook.md#deixisnoworkers

      - alert: DeixisWorkerDown
        expr: up == 0 and on (job, instance) max_over_time(deixis_model_info[6h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker at {{ $labels.instance }} cannot be scraped.
          runbook: docs/runbook.md#deixisworkerdown

      # Without the brokers a worker cannot know its lag, so the next alert would stay quiet.
      - alert: DeixisKafkaUnreachable
        expr: max by (deployment) (deixis_ready) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is reading from Kafka.
          runbook: docs/runbook.md#deixiskafkaunreachable

      - alert: DeixisStalled
        expr: deixis:waiting_utterances > 0 and sum by (deployment) (rate(deixis_utterances_total[2m])) == 0
        for: 2m
        keep_firing_for: 2m  # Stuck workers exit and start again.
        labels: {severity: critical}
        annotations:
          summary: Utterances are waiting, and none is being answered.
          runbook: docs/runbook.md#deixisstalled

      # A user has given up after about five seconds. A killed worker raises the figure for only five minutes.
      - alert: DeixisFallingBehind
        expr: deixis:answer_age_seconds:p99_5m > 5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: One answer in a hundred takes over 5 s.
          runbook: docs/runbook.md#deixisfallingbehind

      - alert: DeixisRedisDown
        expr: min by (deployment) (deixis_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker cannot use Redis, so it answers without context.
          runbook: docs/runbook.md#deixisredisdown

      - alert: DeixisAnswersDegraded
        expr: deixis:degraded:ratio5m > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of answers are degraded.'
          runbook: docs/runbook.md#deixisanswersdegraded

      - alert: DeixisContextLate
        expr: |
          sum by (deployment) (rate(deixis_late_screens_total[5m]) + rate(deixis_late_prompts_total[5m]))
          > 0.01 * deixis:answers:rate5m
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of answers were given before their screen or prompt arrived.
          runbook: docs/runbook.md#deixiscontextlate

      # A worker tries again every 15 s, so this outlasts a bundle that is still being copied.
      - alert: DeixisRolloutFailing
        expr: |
          count by (deployment) (deixis_rollout_failing == 1)
          or count by (deployment) (rate(deixis_trial_failures_total[5m]) > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker cannot load a model of the rollout, or the one on trial keeps raising.
          runbook: docs/runbook.md#deixisrolloutfailing

      # A large fleet always sends a few bad records.
      - alert: DeixisDeadLetters
        expr: |
          sum by (deployment, topic, cause) (rate(deixis_dead_letters_total{cause!="forgotten"}[5m]))
          > on (deployment) group_left () 0.001 * deixis:answers:rate5m
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.topic }} keep being refused as {{ $labels.cause }}.
          runbook: docs/runbook.md#deixisdeadletters

      # A worker finds this out as it starts, often before its first scrape: hence the second half.
      - alert: DeixisRecordsSkipped
        expr: |
          sum by (deployment, topic, cause) (
            increase(deixis_skipped_records_total[30m]) > 0
            or (deixis_skipped_records_total > 0 unless deixis_skipped_records_total offset 30m)
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka {{ $labels.cause }} records of {{ $labels.topic }} before they were read.
          runbook: docs/runbook.md#deixisrecordsskipped

      # A rolling restart rebalances twice for each worker, and then stops.
      - alert: DeixisRebalancing
        expr: max by (deployment) (increase(deixis_rebalances_total[10m])) > 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Partitions keep moving between workers.
          runbook: docs/runbook.md#deixisrebalancing

  # A new monitor exports nothing until it has caught up, so these keep firing for a while without it.
  - name: deixis-quality-alerts
    rules:
      # Even the top of the interval is under the floor. Set the floor to what your product can bear.
      - alert: DeixisF1Low
        expr: deixis:f1_bound{task="intent", average="micro", bound="high", segment!="all"} < 0.8
        for: 15m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: Intent F1 on {{ $labels.segment }} requests is under 80%.
          runbook: docs/runbook.md#deixisf1low

      # The two days' intervals are apart, and the gap is worth somebody's time.
      - alert: DeixisF1Dropped
        expr: |
          deixis:f1{average="micro", segment!="all"} offset 1d - deixis:f1 > 0.02
          and ignoring (bound) (
            deixis:f1_bound{bound="high"} < ignoring (bound) deixis:f1_bound{bound="low"} offset 1d
          )
        for: 15m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            F1 for {{ $labels.task }}s on {{ $labels.segment }} requests is {{ $value | humanizePercentage }}
            under the day before's.
          runbook: docs/runbook.md#deixisf1dropped

      # A score of 1 is already significant and large, so the wait is short.
      - alert: DeixisDrift
        expr: deixis:drift_score{feature!~"context|context_effect|referent"} >= 1
        for: 2m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: &moved >-
            {{ $labels.feature }} has drifted in {{ $labels.segment }} requests:
            {{- $of := printf "deployment=%q, segment=%q, feature=%q" $labels.deployment $labels.segment $labels.feature }}
            {{- range printf "max by (trait) (deixis_drift_share{%s, side='observed'})" $of | query | sortByLabel "trait" }}
            {{ .Labels.trait }} is at {{ .Value | humanizePercentage }}
            {{- range printf "max(deixis_drift_share{%s, side='expected', trait=%q})" $of .Labels.trait | query -}}
            , not {{ .Value | humanizePercentage }}
            {{- end }}.
            {{- end }}
          runbook: docs/runbook.md#deixisdrift

      - alert: DeixisContextDrift
        expr: deixis:drift_score{feature=~"context|context_effect|referent"} >= 1
        for: 2m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: *moved
          runbook: docs/runbook.md#deixiscontextdrift

      - alert: DeixisMonitorStale
        expr: |
          group by (deployment) (deixis_model_info)
          unless on (deployment) time() - deixis:monitor < 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No worker has current figures for F1 and drift.
          runbook: docs/runbook.md#deixismonitorstale

      - alert: DeixisMonitoringShed
        expr: sum by (deployment, kind) (rate(deixis_monitoring_shed_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Monitoring keeps leaving out {{ $labels.kind }}.
          runbook: docs/runbook.md#deixismonitoringshed

      - alert: DeixisUnreadableRecords
        expr: sum by (deployment, topic) (increase(deixis_monitoring_unreadable_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: Some records of {{ $labels.topic }} cannot be read, and are not counted.
          runbook: docs/runbook.md#deixisunreadablerecords
