# For `promtool test rules`: each alert fires when it should, and a healthy service raises none.
rule_files: [../../deploy/prometheus/alerts.yaml]

tests:
  - name: a healthy service, with refused programs, a draining replica and one old fault
    interval: 1m
    input_series:
      - {series: 'up{job="dealias", instance="a"}', values: 1x60}
      - {series: 'dealias_ready{instance="a"}', values: 1x60}
      - {series: 'dealias_ready{instance="b"}', values: 0x60}
      - {series: 'dealias_requests_total{route="/v1/compile", status="200"}', values: 0+100x60}
      - {series: 'dealias_requests_total{route="/v1/compile", status="422"}', values: 0+100x60}
      - {series: 'dealias_requests_total{route="/v1/compile", status="429"}', values: 0+1x60}
      - {series: 'dealias_requests_total{route="/v1/compile", status="500"}', values: 1x60}
      - {series: 'dealias_requests_total{route="/readyz", status="503"}', values: 0+100x60}
      - {series: 'dealias_queue_duration_seconds_bucket{le="1"}', values: 0+100x60}
      - {series: 'dealias_queue_duration_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: dealias_request_memory_bytes, values: 50x60}
      - {series: dealias_request_memory_limit_bytes, values: 100x60}
      - {series: dealias_scratch_bytes, values: 50x60}
      - {series: dealias_scratch_limit_bytes, values: 100x60}
      - {series: dealias_scratch_free_bytes, values: 2000000000x60}
      - {series: dealias_dropped_log_lines_total, values: 7x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}

  - name: the only replica is gone
    interval: 1m
    input_series:
      - {series: 'up{job="dealias", instance="a"}', values: 0x20}
    alert_rule_test:
      - alertname: DealiasUnavailable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica of dealias takes work.}
      - alertname: DealiasReplicaDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: dealias, instance: a}
            exp_annotations: {summary: a cannot be scraped.}

  - name: the first fault, and a second one much later
    interval: 1m
    input_series:
      - {series: 'dealias_requests_total{instance="a", status="500"}', values: _x5 1x50 2x10}
    alert_rule_test:
      - alertname: DealiasInternalError
        eval_time: 7m
        exp_alerts: &fault
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a met a fault in dealias; see level=error in its log.}
      - {alertname: DealiasInternalError, eval_time: 45m, exp_alerts: []}
      - {alertname: DealiasInternalError, eval_time: 60m, exp_alerts: *fault}

  - name: overload
    interval: 1m
    input_series:
      - {series: 'dealias_requests_total{route="/v1/compile", status="200"}', values: 0+75x30}
      - {series: 'dealias_requests_total{route="/v1/compile", status="429"}', values: 0+25x30}
      - {series: 'dealias_queue_duration_seconds_bucket{le="1"}', values: 0+50x30}
      - {series: 'dealias_queue_duration_seconds_bucket{le="5"}', values: 0+75x30}
      - {series: 'dealias_queue_duration_seconds_bucket{le="+Inf"}', values: 0+75x30}
      - {series: 'dealias_request_memory_bytes{instance="a"}', values: 95x30}
      - {series: 'dealias_request_memory_limit_bytes{instance="a"}', values: 100x30}
    alert_rule_test:
      - alertname: DealiasTurningWorkAway
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 25% of requests get 429 or 503; add replicas.}
      - alertname: DealiasSlowQueue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Requests wait over a second for a worker; add replicas.}
      - alertname: DealiasMemoryNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is near --max-total-memory; look for slow clients.}

  - name: a full disk and a stalled log
    interval: 1m
    input_series:
      - {series: 'dealias_scratch_bytes{instance="a"}', values: 95x30}
      - {series: 'dealias_scratch_limit_bytes{instance="a"}', values: 100x30}
      - {series: 'dealias_scratch_free_bytes{instance="a"}', values: 1000x30}
      - {series: 'dealias_dropped_log_lines_total{instance="a"}', values: 0+10x30}
    alert_rule_test:
      - alertname: DealiasScratchNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is near --max-scratch; look for slow clients.}
      - alertname: DealiasScratchDiskLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has under 1 GB left in --scratch-dir.}
      - alertname: DealiasLogDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Nothing reads the standard error of a.}
