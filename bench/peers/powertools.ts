import { IdempotencyConfig, makeIdempotent } from "@aws-lambda-powertools/idempotency";
import { CachePersistenceLayer } from "@aws-lambda-powertools/idempotency/cache";
import { createClient } from "@redis/client";
import { type Call, forward, serve } from "./forwarder.ts";
import { redisUrl } from "./launch.ts";

const client = await createClient({ url: redisUrl }).connect();

// Like the other guards, it finds a write by its request id, and checks that the body is the same.
const config = new IdempotencyConfig({ eventKeyJmesPath: "id", payloadValidationJmesPath: "body" });
// Outside Lambda nothing tells it how long a claim lasts, and it would log a warning for each write.
config.registerLambdaContext({ getRemainingTimeInMillis: () => 60_000 });

const forwardOnce = makeIdempotent((_event: object, call: Call) => forward(call), {
  persistenceStore: new CachePersistenceLayer({ client }),
  config,
});

await serve((call) =>
  forwardOnce({ id: call.headers["idempotency-key"], body: JSON.parse(String(call.body)) }, call),
);
