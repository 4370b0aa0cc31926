/** What `serve` and `check` both take, so that the one checks what the other would run. */
export const SETTING_FLAGS = {
  upstream: { type: "string" },
  listen: { type: "string" },
  store: { type: "string" },
  config: { type: "string" },
  workers: { type: "string" },
  observe: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;
