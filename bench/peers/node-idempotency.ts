import { Idempotency } from "@node-idempotency/core";
import { RedisStorageAdapter } from "@node-idempotency/storage-adapter-redis";
import { type Answer, forward, serve } from "./forwarder.ts";
import { redisUrl } from "./launch.ts";

const storage = new RedisStorageAdapter({ url: redisUrl });
await storage.connect();
const idempotency = new Idempotency(storage);

await serve(async (call) => {
  const { method, headers, url: path } = call;
  const request = { method, headers, path, body: JSON.parse(String(call.body)) };
  const earlier = await idempotency.onRequest<Answer, never>(request);
  if (earlier?.body) return earlier.body;
  const answer = await forward(call);
  await idempotency.onResponse(request, { body: answer });
  return answer;
});
