import Fastify from "fastify";
import { expect, onTestFinished, test } from "vitest";
import { startGuard } from "./start.ts";

test("the Fastify plugin still takes writes after their bodies have added up to more than maxBuffered", async () => {
  const guard = await startGuard({ maxBuffered: "1MiB" });
  const app = Fastify();
  await app.register(guard.fastify);
  app.post("/orders", async () => ({ id: 1 }));
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  onTestFinished(() => app.close());
  const statuses = [];
  for (let n = 0; n < 30; n++) {
    const response = await fetch(`${url}/orders`, {
      method: "POST",
      headers: { authorization: "Bearer ann", "content-type": "application/json" },
      body: JSON.stringify({ n, note: "x".repeat(50_000) }),
    });
    await response.arrayBuffer();
    statuses.push(response.status);
  }
  expect(statuses).toEqual(Array(30).fill(200));
});
