import { IdempotencyConfig, makeIdempotent } from "@aws-lambda-powertools/idempotency";
import { CachePersistenceLayer } from "@aws-lambda-powertools/idempotency/cache";
import { createClient } from "@redis/client";
import Fastify from "fastify";
import { built } from "./built.ts";
import { contender, launch, redisUrl } from "./launch.ts";
import { ORDER } from "./shop.ts";

// Calls a guarded function in a loop, in this process. A request only starts a run, and fetches its figures.

type Guarded = (requestId: string, input: object) => Promise<unknown>;
type Library = {
  createGuard(settings: object): Promise<{ once(options: object, work: () => unknown): Promise<unknown> }>;
};

let ran = 0;
async function placeOrder(): Promise<object> {
  ran++;
  return ORDER;
}

async function withWritegate(): Promise<Guarded> {
  const { createGuard } = await built<Library>("library.js");
  const { once } = await createGuard({ store: `${redisUrl}?prefix=writeonce:`, storeMayForget: true });
  return (requestId, input) => once({ operation: "order", input, requestId }, placeOrder);
}

/** Set up as in `powertools.ts`, which has the reasons. */
async function withPowertools(): Promise<Guarded> {
  const client = await createClient({ url: redisUrl }).connect();
  const config = new IdempotencyConfig({ eventKeyJmesPath: "[id, body]" });
  config.registerLambdaContext({ getRemainingTimeInMillis: () => 60_000 });
  const persistenceStore = new CachePersistenceLayer({ client });
  const once = makeIdempotent((_event: object) => placeOrder(), { persistenceStore, config });
  return (id, body) => once({ id, body });
}

const guarded = await (contender === "guard.once" ? withWritegate() : withPowertools());

const app = Fastify();
app.post<{ Body: { seconds: number; callers: number; input: object } }>("/", async ({ body }) => {
  const { seconds, callers, input } = body;
  const began = performance.now();
  let calls = 0;
  ran = 0;
  const caller = async (): Promise<void> => {
    for (; performance.now() - began < seconds * 1000; calls++) {
      const reference = crypto.randomUUID();
      await guarded(reference, { ...input, reference });
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return { calls, ran, ms: performance.now() - began };
});
await launch(app);
