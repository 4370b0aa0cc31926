import { IdempotencyConfig, makeIdempotent } from "@aws-lambda-powertools/idempotency";
import { CachePersistenceLayer } from "@aws-lambda-powertools/idempotency/cache";
import { createClient } from "@redis/client";
import { built, type Library } from "./built.ts";
import { countRun, type Guarded, serveCalls } from "./call-loop.ts";
import { contender, redisUrl } from "./launch.ts";
import { ORDER } from "./shop.ts";

// A function that does nothing, under each guard.

async function placeOrder(): Promise<object> {
  countRun();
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

await serveCalls(await (contender === "guard.once" ? withWritegate() : withPowertools()));
