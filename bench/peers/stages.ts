import { built } from "./built.ts";
import { contender, redisUrl, upstreamUrl } from "./launch.ts";

// The built gateway with its stages taken out one after another, to show what each costs. It is unsafe for anything else.

type Class = { prototype: Record<string, unknown> };
const classIn = async (path: string, name: string): Promise<Class> =>
  (await built<Record<string, Class>>(path))[name];

interface Indexed {
  readonly backend: { swap(...swap: unknown[]): unknown };
}

const STAGES: Record<string, () => Promise<void>> = {
  async "without-index"() {
    const { prototype } = await classIn("store/index/indexed-store.js", "IndexedStore");
    prototype.swap = function (this: Indexed, changes: unknown, deadline: unknown): unknown {
      return this.backend.swap(changes, deadline);
    };
  },
  async "without-redis"() {
    (await classIn("store/redis/backend.js", "RedisBackend")).prototype.swap = async (): Promise<void> =>
      undefined;
  },
  async "without-gate"() {
    const ignore = (): boolean => true;
    const run = async (
      { requestId }: { requestId: string },
      execute: (attempt: object) => unknown,
    ): Promise<object> => ({
      kind: "executed",
      value: await execute({
        requestId,
        minted: false,
        number: 1,
        claim: "",
        maySend: ignore,
        onLimit: ignore,
      }),
    });
    (await classIn("gate/gate.js", "Gate")).prototype.run = run;
  },
  async "without-journal"() {
    (await classIn("guard/context.js", "Context")).prototype.end = (): void => undefined;
  },
};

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
