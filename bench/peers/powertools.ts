import { IdempotencyConfig, makeIdempotent } from "@aws-lambda-powertools/idempotency";
import { CachePersistenceLayer } from "@aws-lambda-powertools/idempotency/cache";
import { createClient } from "@redis/client";
import { type Call, forward, serve } from "./forwarder.ts";
import { redisUrl } from "./launch.ts";

const client = await createClient({ url: redisUrl }).connect();

// The body is part of the key. With `payloadValidationJmesPath` every replay would be refused, because the
// cache layer of version 2.35 drops the body's hash when it saves an answer.
const config = new IdempotencyConfig({ eventKeyJmesPath: "[id, body]" });
// Outside Lambda nothing tells it how long a claim lasts, and it would log a warning for each write.
config.registerLambdaContext({ getRemainingTimeInMillis: () => 60_000 });

const forwardOnce = makeIdempotent((_event: object, call: Call) => forward(call), {
  persistenceStore: new CachePersistenceLayer({ client }),
  config,
});

await serve((call) =>
  forwardOnce({ id: call.headers["idempotency-key"], body: JSON.parse(String(call.body)) }, call),
);
