# Alert rules for Prometheus: list this file under `rule_files`. docs/monitoring.md explains them.
groups:
  - name: logitserve-drift
    rules:
      - record: bin:logitserve_input_training_rows:max
        expr: max by (model, version, field, bin) (logitserve_input_training_rows)
      - record: bin:logitserve_input_values:increase6h
        expr: sum by (model, version, field, bin) (increase(logitserve_input_values_total[6h]))
      - record: field:logitserve_input_training_rows:sum
        expr: sum without (bin) (bin:logitserve_input_training_rows:max)
      - record: field:logitserve_input_values:increase6h
        expr: sum without (bin) (bin:logitserve_input_values:increase6h)
      # An empty bin counts as half a row, which keeps the logarithm finite. A bin that is empty on both sides is omitted.
      - record: bin:logitserve_input_values:ratio6h
        expr: >
          (
            clamp_min(bin:logitserve_input_values:increase6h, 0.5)
            and bin:logitserve_input_values:increase6h + bin:logitserve_input_training_rows:max > 0
          ) / ignoring (bin) group_left () (field:logitserve_input_values:increase6h > 0)
      - record: bin:logitserve_input_training_rows:ratio
        expr: >
          clamp_min(bin:logitserve_input_training_rows:max, 0.5)
          / ignoring (bin) group_left field:logitserve_input_training_rows:sum
      - record: field:logitserve_input:psi6h
        expr: >
          sum without (bin) (
            (bin:logitserve_input_values:ratio6h - bin:logitserve_input_training_rows:ratio)
            * ln(bin:logitserve_input_values:ratio6h / bin:logitserve_input_training_rows:ratio)
          )
      # By chance alone, the index is about chi-squared × (1 / rows + 1 / training rows). 2 × bins + 10 exceeds the
      # 99.9% quantile of that distribution.
      - alert: LogitserveInputDrift
        expr: >
          field:logitserve_input:psi6h > 0.25
          and field:logitserve_input_values:increase6h >= 100
          and field:logitserve_input:psi6h
            > (2 * count without (bin) (bin:logitserve_input_values:ratio6h) + 10)
            * (1 / field:logitserve_input_values:increase6h + 1 / field:logitserve_input_training_rows:sum)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.field }} of {{ $labels.model }} differs from the training data (PSI {{ printf "%.2f" $value }}).'

  - name: logitserve-service
    rules:
      - alert: LogitserveRowsRejected
        expr: >
          sum by (model) (increase(logitserve_rejected_rows_total[15m]))
          / (
            sum by (model) (increase(logitserve_rejected_rows_total[15m]))
            + sum by (model) (increase(logitserve_predictions_total[15m]))
          ) > 0.05
          and sum by (model) (increase(logitserve_rejected_rows_total[15m])) >= 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} rejects {{ $value | humanizePercentage }} of its rows as invalid."
      - alert: LogitserveModelLoadFailed
        expr: max by (model) (logitserve_model_load_failed) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The promoted version of {{ $labels.model }} does not load."
      # Under load some rows are always waiting, so the backlog is compared with what 10 seconds commit.
      - alert: LogitserveLogBacklog
        expr: >
          logitserve_log_backlog_rows
          > ignoring (result) 10 * rate(logitserve_log_rows_total{result="written"}[2m])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} rows wait for the prediction log's database on {{ $labels.instance }}."
      - alert: LogitserveLogRowsDropped
        expr: increase(logitserve_log_rows_total{result="dropped"}[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Predictions on {{ $labels.instance }} are missing from the prediction log."
