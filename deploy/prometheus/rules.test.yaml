# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
tests:
  - name: only the field whose distribution moved, on enough rows, raises the drift alert
    interval: 1m
    input_series:
      # age: half of the training rows were in each bin, and nine in ten now are in one. Two replicas add up.
      - { series: 'logitserve_input_training_rows{instance="a", model="m", version="v", field="age", bin="<=25"}', values: 500x20 }
      - { series: 'logitserve_input_training_rows{instance="b", model="m", version="v", field="age", bin="<=25"}', values: 500x20 }
      - { series: 'logitserve_input_training_rows{instance="a", model="m", version="v", field="age", bin=">25"}', values: 500x20 }
      - { series: 'logitserve_input_training_rows{instance="a", model="m", version="v", field="age", bin="missing"}', values: 0x20 }
      - { series: 'logitserve_input_values_total{instance="a", model="m", version="v", field="age", bin="<=25"}', values: 0+40x20 }
      - { series: 'logitserve_input_values_total{instance="b", model="m", version="v", field="age", bin="<=25"}', values: 0+50x20 }
      - { series: 'logitserve_input_values_total{instance="a", model="m", version="v", field="age", bin=">25"}', values: 0+10x20 }
      - { series: 'logitserve_input_values_total{instance="a", model="m", version="v", field="age", bin="missing"}', values: 0x20 }
      # plan: as in training.
      - { series: 'logitserve_input_training_rows{model="m", version="v", field="plan", bin="=a"}', values: 200x20 }
      - { series: 'logitserve_input_training_rows{model="m", version="v", field="plan", bin="=b"}', values: 800x20 }
      - { series: 'logitserve_input_values_total{model="m", version="v", field="plan", bin="=a"}', values: 0+22x20 }
      - { series: 'logitserve_input_values_total{model="m", version="v", field="plan", bin="=b"}', values: 0+78x20 }
      # A model with 20 training rows, whose shares may be off by this much.
      - { series: 'logitserve_input_training_rows{model="small", version="v", field="x", bin="=a"}', values: 10x20 }
      - { series: 'logitserve_input_training_rows{model="small", version="v", field="x", bin="=b"}', values: 10x20 }
      - { series: 'logitserve_input_values_total{model="small", version="v", field="x", bin="=a"}', values: 0+20x20 }
      - { series: 'logitserve_input_values_total{model="small", version="v", field="x", bin="=b"}', values: 0+80x20 }
      # A model with one request a minute.
      - { series: 'logitserve_input_training_rows{model="idle", version="v", field="x", bin="=a"}', values: 500x20 }
      - { series: 'logitserve_input_training_rows{model="idle", version="v", field="x", bin="=b"}', values: 500x20 }
      - { series: 'logitserve_input_values_total{model="idle", version="v", field="x", bin="=a"}', values: 0+1x20 }
      - { series: 'logitserve_input_values_total{model="idle", version="v", field="x", bin="=b"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: LogitserveInputDrift
        exp_alerts:
          - exp_labels: { severity: warning, model: m, version: v, field: age }
            # 0.4 × ln(0.9 / 0.5) − 0.4 × ln(0.1 / 0.5)
            exp_annotations: { summary: age of m differs from the training data (PSI 0.88). }

  - name: a model that rejects over 5% of its rows raises an alert
    interval: 1m
    input_series:
      - { series: 'logitserve_rejected_rows_total{model="broken"}', values: 0+20x20 }
      - { series: 'logitserve_predictions_total{model="broken", class="no"}', values: 0+50x20 }
      - { series: 'logitserve_predictions_total{model="broken", class="yes"}', values: 0+30x20 }
      - { series: 'logitserve_rejected_rows_total{model="healthy"}', values: 0+2x20 }
      - { series: 'logitserve_predictions_total{model="healthy", class="no"}', values: 0+98x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: LogitserveRowsRejected
        exp_alerts:
          - exp_labels: { severity: warning, model: broken }
            exp_annotations: { summary: broken rejects 20% of its rows as invalid. }

  - name: a version that keeps failing to load raises an alert
    interval: 1m
    input_series:
      - { series: 'logitserve_model_load_failed{model="corrupt"}', values: 0 1x5 }
      - { series: 'logitserve_model_load_failed{model="repaired"}', values: 0 1 1 0x3 }
    alert_rule_test:
      - eval_time: 4m
        alertname: LogitserveModelLoadFailed
        exp_alerts:
          - exp_labels: { severity: warning, model: corrupt }
            exp_annotations: { summary: The promoted version of corrupt does not load. }

  - name: a backlog raises an alert only if it is not being written, and dropped rows at once
    interval: 1m
    input_series:
      - { series: 'logitserve_log_backlog_rows{instance="stalled"}', values: 0+100x10 }
      - { series: 'logitserve_log_rows_total{instance="stalled", result="written"}', values: 5000x10 }
      - { series: 'logitserve_log_rows_total{instance="stalled", result="dropped"}', values: 0x8 7 7 }
      - { series: 'logitserve_log_backlog_rows{instance="busy"}', values: 3000x10 }
      - { series: 'logitserve_log_rows_total{instance="busy", result="written"}', values: 0+600000x10 }
      - { series: 'logitserve_log_rows_total{instance="busy", result="dropped"}', values: 0x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: LogitserveLogBacklog
        exp_alerts:
          - exp_labels: { severity: critical, instance: stalled }
            exp_annotations: { summary: 1000 rows wait for the prediction log's database on stalled. }
      - eval_time: 10m
        alertname: LogitserveLogRowsDropped
        exp_alerts:
          - exp_labels: { severity: critical, instance: stalled, result: dropped }
            exp_annotations: { summary: Predictions on stalled are missing from the prediction log. }
