# Example Prometheus rules, for a scrape job called "writegate" on each gateway's admin listener.
# The thresholds are starting points. docs/admin.md describes the metrics.
groups:
  - name: writegate
    rules:
      - alert: WritegateDown
        expr: up{job="writegate"} == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its writes in flight will become unknown."

      - alert: WritegateStoreDown
        expr: writegate_store_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot read its store."

      # A store that is full or read-only can still be read, and shows only here.
      - alert: WritegateStoreErrors
        expr: increase(writegate_store_errors_total[2m]) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Calls from {{ $labels.instance }} to its store keep failing. Its log has the cause."

      - alert: WritegateUnguarded
        expr: increase(writegate_unguarded_requests_total[5m]) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} sent writes without a guard, so duplicates may have been made."

      # A breaker stays open until a request gets through, so the second half keeps an idle gateway quiet.
      - alert: WritegateBreakerOpen
        expr: |
          writegate_breaker_open == 1
            and on (job, instance) increase(writegate_requests_total{verdict="upstream_unavailable"}[2m]) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.upstream }} is failing, so {{ $labels.instance }} refuses new writes to it."
          description: "The refused writes were not sent. The breaker closes by itself once the API answers."

      # Gateways on one store report the same writes, so these two take the max and not the sum.
      # After unknownWindow, 1h by default, a retry that has no request id is sent again.
      - alert: WritegateUnknownWriteWaiting
        expr: max by (job) (writegate_unknown_oldest_age_seconds) > 15 * 60
        labels: { severity: ticket }
        annotations:
          summary: "A write has been unknown for {{ $value | humanizeDuration }}."
          description: "Find it with `writegate writes list --outcome unknown`, check with the API, and resolve it."

      - alert: WritegateUnknownWritesRising
        expr: max by (job) (delta(writegate_unknown_writes[10m])) > 10
        labels: { severity: page }
        annotations:
          summary: "Answers are being lost. The console shows which layer fails."

      - alert: WritegateReceiptsDistrusted
        expr: max by (job, route) (writegate_receipts_trusted{state="distrusted"}) == 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.route }} has missed a receipt, so its failed writes stay unknown."
          description: "`writegate receipts status` names the mistake, and the command to run once it is fixed."

      - alert: WritegateManyDuplicates
        expr: |
          sum by (job, route) (rate(writegate_requests_total{verdict=~"self_duplicate|third_party_collision"}[10m]))
            / sum by (job, route) (rate(writegate_requests_total[10m])) > 0.2
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value | humanizePercentage }} of writes to {{ $labels.route }} are duplicates."
          description: "Either a caller is in a loop, or the route wants `window: 0` or `others: allow`."

      - alert: WritegateSlowWrites
        expr: histogram_quantile(0.99, sum by (job, route, le) (rate(writegate_request_duration_seconds_bucket[5m]))) > 10
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Writes to {{ $labels.route }} are slow, so callers are likely to give up and retry."
