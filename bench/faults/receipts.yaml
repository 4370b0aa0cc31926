lease: 2s
defaults: { timeout: 5s }
routes:
  - match: POST /plain
    receipts: { env: RECEIPTS_URL }
