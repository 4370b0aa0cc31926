import { setFlagsFromString } from "node:v8";
import { built } from "./built.ts";
import { contender, redisUrl, upstreamUrl } from "./launch.ts";

// The built gateway with its stages taken out one after another, to show what each costs. It is unsafe for anything else.

type Class = { prototype: Record<string, unknown> };
const prototypeOf = async (path: string, name: string): Promise<Class["prototype"]> =>
  (await built<Record<string, Class>>(path))[name].prototype;

const STAGES: Record<string, () => Promise<void>> = {
  async "without-lists"() {
    const store = await prototypeOf("store/redis/redis-store.js", "RedisStore");
    const swap = store.swap as (changes: unknown, deadline: unknown) => unknown;
    store.swap = function (this: unknown, changes: unknown, deadline: unknown): unknown {
      return swap.call(this, changes, deadline);
    };
  },
  async "without-redis"() {
    (await prototypeOf("store/redis/redis-store.js", "RedisStore")).swap = async (): Promise<void> =>
      undefined;
  },
  async "without-engine"() {
    const { unguardedAttempt } = await built<{ unguardedAttempt(write: object): object }>("engine/engine.js");
    const run = async (write: object, execute: (attempt: object) => unknown): Promise<object> => ({
      kind: "executed",
      value: await execute(unguardedAttempt(write)),
    });
    (await prototypeOf("engine/engine.js", "Engine")).run = run;
  },
  async "without-journal"() {
    (await prototypeOf("flow/flow.js", "Flow")).record = (): void => undefined;
  },
};

// The gateway with all of its stages is `writegate serve`, which sets this too.
setFlagsFromString("--no-allocation-site-pretenuring");
for (const [name, takeOut] of Object.entries(STAGES)) {
  await takeOut();
  if (name === contender) break;
}
const { createGateway } = await built<{ createGateway(settings: object): Promise<unknown> }>("index.js");
await createGateway({
  upstream: upstreamUrl,
  store: `${redisUrl}?prefix=writeless:`,
  storeMayForget: true,
  listen: "127.0.0.1:0",
});
