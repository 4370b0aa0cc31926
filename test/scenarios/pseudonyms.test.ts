import { expect, test } from "vitest";
import { digest } from "../../src/util/digest.ts";
import { ADMIN } from "../support/admin.ts";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const FORM = { "content-type": "application/x-www-form-urlencoded" };

test("a caller is the same at all gateways on a store, and another on another store", async () => {
  const { gate, another } = await guarded();
  const gates = [gate, await another(), (await guarded()).gate];
  const callers = [];
  for (const each of gates) {
    await each.post("/a", { pin: "4821" }, { id: "K1", token: "hunter2" });
    const [{ caller, content_key }] = await each.journal(1);
    callers.push(`${caller} ${content_key}`.split(" "));
  }
  const [first, same, other] = callers;
  expect(same).toEqual(first);
  expect([other[0] === first[0], other[1] === first[1]]).toEqual([false, false]);
  expect(digest(["authorization", "bearer hunter2"])).not.toContain(first[0]);
});

test.each([
  ["/a", { pin: "4821" }, true],
  ["/a", { card: { cvc: 123 }, sent_at: 1 }, true],
  ["/a", { newPassword: "hunter2" }, true],
  ["/a", { payload: '{"otp":"123456"}' }, true],
  ["/a", { shoeSize: 41 }, true],
  ["/a", "user%5Bpin%5D=4821", true, FORM],
  ["/a", "<card><pin>4821</pin></card>", true, { "content-type": "text/xml" }],
  ["/a?pin=4821", {}, true],
  ["/a", { item: "pin", shipping: "post", pin: null }, false],
  ["/a", "item=tea", false, FORM],
])("the key of %s %j is hidden: %s", async (path, body, hidden, headers = {}) => {
  const { gate } = await guarded({}, { observe: true, secrets: { names: ["shoeSize"] } });
  await gate.post(path, body, { headers });
  const enforcing = await guarded({}, { secrets: { names: ["shoeSize"] } });
  const key = (await enforcing.gate.post(path, body, { headers })).headers["content-key"];
  for (const each of [gate, enforcing.gate]) {
    const [line] = await each.journal(1);
    expect([line.content_key === key, line.timeless_key]).toEqual([!hidden, undefined]);
  }
});

test("an operator's ruling names the caller and the content as the write's own line does", async () => {
  const { api, gate } = await guarded({}, ADMIN);
  api.next(answers(500));
  await gate.post("/a", { pin: "4821" });
  const [write] = await gate.admin.list();
  await gate.admin.resolve(write, { outcome: "not-applied" });
  const [{ caller, content_key }, ruling] = await gate.journal(2);
  expect([ruling, write]).toMatchObject([{ verdict: "resolved", caller, content_key }, { caller }]);
  expect(gate.outputs.journal.text).not.toContain(write.content_key);
});
