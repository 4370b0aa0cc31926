import { expect, test } from "vitest";
import { contentKey } from "../../src/key/index.ts";
import { answers, held, resets, startApi } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { clientFor } from "./hop.ts";

const body = { order: 41 };
const KEY = contentKey({ operation: "POST", resource: "/refunds", body });

test("finds a write by its description or its key, and sends nothing to the API", async () => {
  const { api, gate } = await guarded();
  const client = clientFor(gate.url);
  expect(await client.lookup("/refunds", { body })).toEqual({ outcome: "not-found", contentKey: KEY });

  api.next(answers(201, '{"id":18446744073709551615}'));
  const { requestId } = await client.write("/refunds", { body });
  const found = { outcome: "applied", id: "18446744073709551615", requestId, contentKey: KEY };
  expect(await client.lookup("/refunds", { body: '{ "order": 41.0 }' })).toEqual(found);
  expect(await client.lookup(KEY)).toEqual(found);
  expect(await clientFor(gate.url, "bob").lookup(KEY)).toMatchObject({ outcome: "not-found" });
  expect([api.writes.length, api.reads.length]).toEqual([1, 0]);
});

test("keys a write as the gateway does: base path, method, tenant, form and options", async () => {
  const { gate } = await guarded({ ignore: ["/why"] });
  const client = clientFor(`${gate.url}/v1`);
  const form = new FormData();
  form.set("file", new Blob(["a"]));
  for (const init of [
    { method: "PATCH", body: { note: null, why: "rent" }, headers: { "X-Tenant-Id": "7" } },
    { body: form },
  ]) {
    const { id } = await client.write("/a b?z=1&a=2", init);
    const found = await client.lookup("/a b?z=1&a=2", { ...init, keyOptions: { ignore: ["/why"] } });
    expect(found).toMatchObject({ outcome: "applied", id });
  }
});

test("tells a write in progress from one whose outcome was lost", async () => {
  const { api, gate } = await guarded();
  const client = clientFor(gate.url);
  const late = held(resets);
  api.next(late);
  const pending = client.write("/refunds", { body, requestId: "K1" });
  await received(api, 1);
  expect(await client.lookup(KEY)).toMatchObject({ outcome: "unknown", inProgress: true, requestId: "K1" });
  late.release();
  await pending;
  expect(await client.lookup(KEY)).toMatchObject({ outcome: "unknown", inProgress: false, requestId: "K1" });
});

test.each([
  ["an API's own 404", answers(404, { reason: "write_not_found" })],
  ["an API's own 200", answers(200, { outcome: "applied" })],
  ["a 503", answers(503)],
  ["a reset", resets],
])("takes %s for no answer", async (_name, usually) => {
  const server = await startApi({ usually });
  expect(await clientFor(`${server.url}/v1`).lookup(KEY)).toMatchObject({ outcome: "unanswered" });
  expect(server.reads).toMatchObject([
    {
      method: "GET",
      url: `/.well-known/writegate/writes/${KEY}`,
      headers: { authorization: "Bearer alice" },
    },
  ]);
});
