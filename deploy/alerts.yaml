# Prometheus alert rules. They assume a scrape job named rowsift. Fit the thresholds to your source.
groups:
  - name: rowsift
    rules:
      - alert: RowsiftDown
        expr: up{job="rowsift"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "rowsift on {{ $labels.instance }} does not answer. A PostgreSQL source keeps WAL meanwhile."
      - alert: RowsiftDisconnected
        expr: rowsift_connected == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} cannot connect. `rowsift status` says why."
      - alert: RowsiftTableFailed
        expr: rowsift_table_error == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.table }} stopped with {{ $labels.code }}. `rowsift status` has the remedy."
      - alert: RowsiftLagging
        expr: rowsift_lag_seconds > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind."
      - alert: RowsiftMergeOverdue
        expr: time() - rowsift_next_merge_timestamp_seconds > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A merge of pipeline {{ $labels.pipeline }} was due {{ $value | humanizeDuration }} ago."
      - alert: RowsiftSlotRetainsWal
        expr: rowsift_slot_retained_bytes > 10 * 1024 ^ 3
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Slot {{ $labels.slot }} keeps {{ $value | humanize1024 }}B of WAL on the source."
      - alert: RowsiftValuesNulled
        expr: increase(rowsift_values_nulled_total[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: "Values of {{ $labels.table }} did not fit their columns, and were stored as NULL."
