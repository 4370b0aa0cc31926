# Shorter than the defaults, so that a run does not spend its time waiting.
lease: 2s
defaults: { timeout: 5s }
routes:
  - match: POST /probed
    probe: { get: "/rows?request_id={request_id}", absent: 404, after: 1s }
  # Here only the request id can stop a retry whose token was refreshed.
  - match: POST /plain
    others: allow
