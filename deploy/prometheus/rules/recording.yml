# Workers' counts are summed and then divided. Quality comes whole from the one worker that is the monitor.
groups:
  - name: deixis-service
    rules:
      - record: deixis:answers:rate5m
        expr: sum by (deployment) (rate(deixis_utterances_total[5m]))

      - record: deixis:degraded:ratio5m
        expr: |
          sum by (deployment) (rate(deixis_utterances_total{context_status="degraded"}[5m]))
          / (deixis:answers:rate5m > 0)

      - record: deixis:answer_age_seconds:p99_5m
        expr: histogram_quantile(0.99, sum by (deployment, le) (rate(deixis_answer_age_seconds_bucket[5m]))) >= 0

      # In a handover two workers may both report a partition.
      - record: deixis:waiting_utterances
        expr: |
          sum by (deployment) (
            max by (deployment, topic, partition) (deixis_lag_records{input="utterances"})
          )

  - name: deixis-quality
    rules:
      # For a moment there can be two monitors. The one that read Kafka last is believed.
      - record: deixis:monitor
        expr: topk by (deployment) (1, deixis_monitor_updated_timestamp_seconds)

      - record: deixis:f1
        expr: max by (deployment, task, average, segment) (deixis_f1{model="all"} and on (job, instance) deixis:monitor)

      - record: deixis:f1_bound
        expr: |
          max by (deployment, task, average, segment, bound) (
            deixis_f1_bound{model="all"} and on (job, instance) deixis:monitor
          )

      - record: deixis:model_f1
        expr: |
          max by (deployment, model, task, average, segment) (
            deixis_f1{model!="all"} and on (job, instance) deixis:monitor
          )

      - record: deixis:label_coverage
        expr: max by (deployment, segment) (deixis_label_coverage{model="all"} and on (job, instance) deixis:monitor)

      - record: deixis:estimated_accuracy
        expr: |
          max by (deployment, segment, window) (
            deixis_estimated_accuracy{model="all"} and on (job, instance) deixis:monitor
          )

      - record: deixis:drift_score
        expr: max by (deployment, segment, feature) (deixis_drift_score and on (job, instance) deixis:monitor)
