import { defaultExclude, defineConfig } from "vitest/config";

/** What `npm test` runs. These need nothing but Node. */
const QUICK = [
  "test/{engine,json,config}/*.test.ts",
  "test/http/!(bad-input|edges).test.ts",
  "test/library/{once,fetch,frameworks}.test.ts",
  "test/key/{content-key,properties}.test.ts",
  "test/scenarios/!(crashes|jwt|shutdown|real-clients|crowds|heavy|behind-nginx|own-probes|changed-settings|rulings|limit|write-admin|large-bodies|small-heap|undoing|probes|breaker|callers|lookalikes).test.ts",
  "test/simulation/short.test.ts",
  "test/store/memory.test.ts",
];

const CROWDS = "test/scenarios/crowds.test.ts";
const UNDER_LOAD = [CROWDS, "test/scenarios/{heavy,small-heap}.test.ts", "test/cli/reload.test.ts"];

/** A gateway that is starved of CPU rightly refuses writes, so tests that load one run last, and one at a time. */
const alone = (name, include, env) => ({
  extends: true,
  test: { name, include, env, maxWorkers: 1, sequence: { groupOrder: 1 } },
});

const scenariosOn = (store) => ({
  extends: true,
  test: {
    name: store,
    include: [
      "test/scenarios/{admin,answers,crashes,answered,changed-settings,credentials,duplicates,effect-key,lookup,lost-answers,outcomes,probes,own-probes,pseudonyms,rulings,undoing,write-admin}.test.ts",
    ],
    env: { TEST_STORE: store },
  },
});

const scenariosIn = (framework) => ({
  extends: true,
  test: {
    name: framework,
    include: [
      "test/scenarios/{answered,content,credentials,duplicates,effect-key,guests,large-bodies,lookup,lost-answers,no-writes,outcomes,probes,write-admin}.test.ts",
    ],
    env: { TEST_FRAMEWORK: framework },
  },
});

export default defineConfig(async ({ mode }) => {
  const quick = mode === "quick";
  const onRedis = !quick && (await import("./support/has-redis.ts")).hasRedis;
  const onPostgres = !quick && (await import("./support/has-postgres.ts")).hasPostgres;
  const stores = [...(onRedis ? ["redis", "cluster"] : []), ...(onPostgres ? ["postgres"] : [])];
  return {
    test: {
      // Generous, because no test here measures speed: a timeout only ends one that hangs.
      testTimeout: 60_000,
      hookTimeout: 60_000,
      maxWorkers: 3,
      // Loading the gateway afresh for each file would take a fifth of the run.
      isolate: false,
      expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 10 } },
      globalSetup: [
        ...(onRedis ? ["test/support/shared-redis.ts"] : []),
        ...(onPostgres ? ["test/support/shared-postgres.ts"] : []),
      ],
      projects: quick
        ? [{ extends: true, test: { name: "all", include: QUICK } }]
        : [
            {
              extends: true,
              test: {
                name: "all",
                include: ["test/**/*.test.ts"],
                exclude: [...defaultExclude, ...UNDER_LOAD],
              },
            },
            ...["express", "fastify"].map(scenariosIn),
            ...stores.map(scenariosOn),
            alone("load", UNDER_LOAD),
            ...stores.map((store) => alone(`load on ${store}`, [CROWDS], { TEST_STORE: store })),
          ],
    },
  };
});
