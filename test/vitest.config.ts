import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Generous, because no test here measures speed: a timeout only ends one that hangs.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 3,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 10 } },
  },
});
