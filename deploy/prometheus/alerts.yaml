# For a scrape job named dealias. A 400 or 422 is the client's affair and raises no alert.
groups:
  - name: dealias
    rules:
      - alert: DealiasUnavailable
        expr: absent(dealias_ready == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of dealias takes work.

      - alert: DealiasReplicaDown
        expr: up{job="dealias"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      # A series begins with its first request, which `increase` alone would miss.
      - alert: DealiasInternalError
        expr: |
          sum by (instance) (
            increase(dealias_requests_total{status="500"}[15m]) > 0
            or dealias_requests_total{status="500"}
              unless last_over_time(dealias_requests_total{status="500"}[15m] offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} met a fault in dealias; see level=error in its log."

      - alert: DealiasTurningWorkAway
        expr: |
          sum(rate(dealias_requests_total{route="/v1/compile", status=~"429|503"}[5m]))
            / sum(rate(dealias_requests_total{route="/v1/compile"}[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get 429 or 503; add replicas."

      - alert: DealiasSlowQueue
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(dealias_queue_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Requests wait over a second for a worker; add replicas.

      - alert: DealiasMemoryNearLimit
        expr: dealias_request_memory_bytes / dealias_request_memory_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is near --max-total-memory; look for slow clients."

      - alert: DealiasScratchNearLimit
        expr: dealias_scratch_bytes / dealias_scratch_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is near --max-scratch; look for slow clients."

      - alert: DealiasScratchDiskLow
        expr: dealias_scratch_free_bytes < 2^30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has under 1 GB left in --scratch-dir."

      - alert: DealiasLogDropped
        expr: increase(dealias_dropped_log_lines_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Nothing reads the standard error of {{ $labels.instance }}."
