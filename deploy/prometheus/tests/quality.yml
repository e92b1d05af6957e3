rule_files: [../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [deixis-service, deixis-quality, deixis-service-alerts, deixis-quality-alerts]

tests:
  - name: of two monitors, the one that read Kafka last is believed
    interval: 1m
    input_series:
      - {series: 'deixis_monitor_updated_timestamp_seconds{instance="old"}', values: 0x2}
      - {series: 'deixis_monitor_updated_timestamp_seconds{instance="new"}', values: 0+60x2}
      - {series: 'deixis_f1{instance="old", model="all", task="slot", average="macro", segment="all"}', values: 0.9x2}
      - {series: 'deixis_f1{instance="new", model="all", task="slot", average="macro", segment="all"}', values: 0.7x2}
      - {series: 'deixis_f1{instance="new", model="m-1", task="slot", average="macro", segment="all"}', values: 0.8x2}
    promql_expr_test:
      - expr: deixis:f1
        eval_time: 2m
        exp_samples: [{labels: 'deixis:f1{task="slot", average="macro", segment="all"}', value: 0.7}]
      - expr: deixis:model_f1
        eval_time: 2m
        exp_samples: [{labels: 'deixis:model_f1{model="m-1", task="slot", average="macro", segment="all"}', value: 0.8}]

  - name: a low F1 counts once its interval is narrow enough
    interval: 1m
    input_series:
      - {series: deixis_monitor_updated_timestamp_seconds, values: 0+60x40}
      - series: deixis_f1_bound{model="all", task="intent", average="micro", segment="contextual", bound="low"}
        values: 0.6x40
      - series: deixis_f1_bound{model="all", task="intent", average="micro", segment="contextual", bound="high"}
        values: 0.88x20 0.78x20
    alert_rule_test:
      - {alertname: DeixisF1Low, eval_time: 20m}
      - alertname: DeixisF1Low
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, task: intent, average: micro, segment: contextual, bound: high}
            exp_annotations:
              summary: Intent F1 on contextual requests is under 80%.
              runbook: docs/runbook.md#deixisf1low

  - name: a drop counts only where the two days' intervals are apart
    interval: 5m
    input_series:
      - {series: deixis_monitor_updated_timestamp_seconds, values: 0+300x300}
      - series: deixis_f1{model="all", task="slot", average="micro", segment="contextual"}
        values: 0.875x100 0.75x200
      - series: deixis_f1_bound{model="all", task="slot", average="micro", segment="contextual", bound="low"}
        values: 0.84x100 0.6x200
      - series: deixis_f1_bound{model="all", task="slot", average="micro", segment="contextual", bound="high"}
        values: 0.9x100 0.86x193 0.8x6
    alert_rule_test:
      - {alertname: DeixisF1Dropped, eval_time: 24h25m}
      - alertname: DeixisF1Dropped
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, task: slot, average: micro, segment: contextual}
            exp_annotations:
              summary: F1 for slots on contextual requests is 12.5% under the day before's.
              runbook: docs/runbook.md#deixisf1dropped

  - name: drift outlasts a blip, names what moved, and holds while the monitor is replaced
    interval: 1m
    input_series:
      - {series: deixis_monitor_updated_timestamp_seconds, values: 0+60x12 stale}
      - {series: 'deixis_drift_score{segment="non_contextual", feature="intent"}', values: 0.2 0.9 0.9 0.9 1.1 0.4 0.4 3x5}
      - {series: 'deixis_drift_score{segment="all", feature="context"}', values: 0x6 9x5}
      - {series: 'deixis_drift_share{segment="non_contextual", feature="intent", trait="Weather", side="observed"}', values: 0x20}
      - {series: 'deixis_drift_share{segment="non_contextual", feature="intent", trait="Weather", side="expected"}', values: 0.05x20}
      - {series: 'deixis_drift_share{segment="non_contextual", feature="intent", trait="Timer", side="observed"}', values: 0.25x20}
      - {series: 'deixis_drift_share{segment="all", feature="context", trait="screen", side="observed"}', values: 0.01x20}
    alert_rule_test:
      - {alertname: DeixisDrift, eval_time: 6m}
      - {alertname: DeixisContextDrift, eval_time: 6m}
      - alertname: DeixisDrift
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, segment: non_contextual, feature: intent}
            exp_annotations:
              summary: 'intent has drifted in non_contextual requests: Timer is at 25%. Weather is at 0%, not 5%.'
              runbook: docs/runbook.md#deixisdrift
      - alertname: DeixisContextDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, segment: all, feature: context}
            exp_annotations:
              summary: 'context has drifted in all requests: screen is at 1%.'
              runbook: docs/runbook.md#deixiscontextdrift

  - name: a new monitor may take minutes to catch up, but may not stand still
    interval: 1m
    input_series:
      - {series: deixis_model_info, values: 1x50}
      - {series: deixis_monitor_updated_timestamp_seconds, values: _x10 600+60x15 1500x24}
    alert_rule_test:
      - {alertname: DeixisMonitorStale, eval_time: 20m}
      - alertname: DeixisMonitorStale
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No worker has current figures for F1 and drift.
              runbook: docs/runbook.md#deixismonitorstale

  - name: monitoring sheds once, and later goes on shedding; a label cannot be read
    interval: 1m
    input_series:
      - {series: 'deixis_monitoring_shed_total{kind="records"}', values: 0 0 500x18 600+100x20}
      - {series: 'deixis_monitoring_unreadable_total{topic="nlu.labels"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: DeixisMonitoringShed, eval_time: 18m}
      - {alertname: DeixisUnreadableRecords, eval_time: 18m}
      - alertname: DeixisMonitoringShed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, kind: records}
            exp_annotations: {summary: Monitoring keeps leaving out records., runbook: docs/runbook.md#deixismonitoringshed}
      - alertname: DeixisUnreadableRecords
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: info, topic: nlu.labels}
            exp_annotations:
              summary: Some records of nlu.labels cannot be read, and are not counted.
              runbook: docs/runbook.md#deixisunreadablerecords
