import { expect, test, vi } from "vitest";
import { createGuard, NotApplied, WriteRefused } from "../../src/library.ts";
import { ADMIN, adminAt } from "../support/admin.ts";
import { startGuard } from "./start.ts";

const REFUND = { operation: "refund", input: { order: 41 } };
const counter = () => {
  const work = vi.fn(() => ({ id: `re_${work.mock.calls.length}`, at: new Date(0) }));
  return work;
};
const FIRST = { id: "re_1", at: "1970-01-01T00:00:00.000Z" };
const fails = (error) => () => Promise.reject(error);
const reasonOf = (call) =>
  call.then(
    () => "none",
    (error) => (error instanceof WriteRefused ? error.reason : error),
  );

test("a function runs once, and its value comes back as its JSON", async () => {
  const { once, journal } = await startGuard();
  const work = counter();
  const all = await Promise.all([
    once(REFUND, work),
    once({ ...REFUND, input: { note: undefined, order: 41.0 } }, work),
  ]);
  expect(all).toEqual([
    { value: FIRST, replayed: false },
    { value: FIRST, replayed: true },
  ]);
  for (const other of [
    { input: { order: 42 } },
    { operation: "charge/é?" },
    { requestId: 7 },
    { input: '{"order":41}' },
  ])
    expect((await once({ ...REFUND, ...other }, work)).replayed).toBe(false);
  expect((await journal(6))[0]).toMatchObject({
    operation: "refund",
    verdict: "forwarded",
    outcome: "applied",
    id: "re_1",
  });
});

test.each([[undefined], [null], [0], ["text"], [[1]]])("the value %j is replayed", async (value) => {
  const { once } = await startGuard();
  await once({ operation: "search" }, () => value);
  expect(await once({ operation: "search" }, () => "again")).toEqual({ value, replayed: true });
});

test("a value that cannot be stored still counts as applied", async () => {
  const { once } = await startGuard();
  expect(await once(REFUND, () => ({ cents: 1n }))).toEqual({ value: { cents: 1n }, replayed: false });
  expect(await reasonOf(once(REFUND, counter()))).toBe("self_duplicate");
});

test("the verdicts are the gateway's, and a route gives an operation its options", async () => {
  const routes = [
    { match: "POST /charge", onDuplicate: "conflict" },
    { match: "POST /like", preset: "transparent" },
  ];
  const { once } = await startGuard({ routes });
  const work = counter();
  await once({ ...REFUND, caller: "ann", requestId: "K1" }, work);
  expect(await reasonOf(once({ ...REFUND, caller: "bob" }, work))).toBe("third_party_collision");
  expect(await reasonOf(once({ ...REFUND, input: 1, caller: "ann", requestId: "K1" }, work))).toBe(
    "request_id_reused",
  );
  await once({ operation: "charge" }, work);
  await expect(once({ operation: "charge" }, work)).rejects.toMatchObject({
    reason: "self_duplicate",
    id: "re_2",
    retryable: false,
  });
  for (const _ of [1, 2]) expect((await once({ operation: "like" }, work)).replayed).toBe(false);
});

test("an error is thrown again, and leaves the write unknown unless it is NotApplied", async () => {
  const { once, adminUrl } = await startGuard(ADMIN);
  const [declined, lost] = [new NotApplied("declined"), new Error("reset")];
  expect([await reasonOf(once(REFUND, fails(declined))), await reasonOf(once(REFUND, fails(lost)))]).toEqual([
    declined,
    lost,
  ]);
  expect(await reasonOf(once(REFUND, counter()))).toBe("outcome_unknown");

  const admin = adminAt(adminUrl);
  const [unknown] = await admin.list({ outcome: "unknown" });
  expect(unknown.operation).toBe("refund");
  await admin.resolve(unknown, { outcome: "not-applied" });
  expect((await once(REFUND, counter())).replayed).toBe(false);
});

test("check settles an unknown write with its whole value, and an absence counts only after `after`", async () => {
  const { once } = await startGuard({ defaults: { wait: 0 } });
  const work = counter();
  const ids = [];
  const lose = (input) =>
    reasonOf(
      once(
        { ...REFUND, input },
        ({ requestId }) => ids.push(requestId) && Promise.reject(new Error("reset")),
      ),
    );
  await lose(1);
  const found = { value: { receipt: "r7" }, replayed: true };
  expect(await reasonOf(once({ ...REFUND, input: 1, check: fails(new Error("down")), after: 0 }, work))).toBe(
    "outcome_unknown",
  );
  expect(await once({ ...REFUND, input: 1, check: () => found.value }, work)).toEqual(found);
  expect(await once({ ...REFUND, input: 1 }, work)).toEqual(found);

  await lose(2);
  const absent = { ...REFUND, input: 2, check: () => undefined };
  await expect(once({ ...absent, after: "1h" }, work)).rejects.toMatchObject({
    reason: "outcome_unknown",
    retryable: true,
  });
  expect(work).not.toHaveBeenCalled();
  expect((await once({ ...absent, after: 0 }, work)).replayed).toBe(false);
  expect(work).toHaveBeenCalledExactlyOnceWith({
    requestId: ids[1],
    effectKey: expect.any(String),
    signal: expect.any(AbortSignal),
  });
});

test("a function may take longer than timeout, and close waits for it", async () => {
  const { once, close, journal } = await startGuard({ defaults: { timeout: "1ms" }, drainTimeout: "1m" });
  const slow = once(REFUND, () => new Promise((resolve) => setTimeout(resolve, 50, 1)));
  const closed = close();
  expect([await reasonOf(once({ operation: "late" }, counter())), await slow]).toEqual([
    "overloaded",
    { value: 1, replayed: false },
  ]);
  await closed;
  expect((await journal(2))[1]).toMatchObject({ verdict: "forwarded", outcome: "applied" });
});

test("under observe every call runs", async () => {
  const { once, journal } = await startGuard({ observe: true });
  const work = counter();
  for (const _ of [1, 2]) expect((await once(REFUND, work)).replayed).toBe(false);
  expect((await journal(2)).map(({ verdict }) => verdict)).toEqual(["forwarded", "replayed"]);
});

test("wrong arguments and settings are named", async () => {
  const { once } = await startGuard();
  await expect(once("refund", counter())).rejects.toThrow("with a name and a function");
  await expect(once({ ...REFUND, input: new Set([1]) }, counter())).rejects.toThrow("not Set");
  await expect(once({ ...REFUND, after: "soon" }, counter())).rejects.toThrow("after: use a duration");
  await expect(createGuard({ listen: 8080 })).rejects.toThrow("listen: a guard has no socket");
});

test("a mistake that would make two calls look like one is a TypeError, and nothing runs", async () => {
  const { once } = await startGuard();
  const work = counter();
  class Money {
    #cents;
    currency = "usd";
    constructor(cents) {
      this.#cents = cents;
    }
    get cents() {
      return this.#cents;
    }
  }
  for (const [mistake, message] of [
    [{ inputs: { order: 1 } }, 'no option "inputs"'],
    [{ caller: { id: 1 } }, "caller: give a string or a number"],
    [{ requestId: ["job"] }, "requestId: give a string or a number"],
    [{ requestId: Number.NaN }, "requestId: give a string or a number"],
    [{ input: { amount: new Money(5) } }, "cannot hold an instance of Money"],
    [{ input: [new Error("why")] }, "cannot hold an instance of Error"],
    [{ input: { rate: Number.POSITIVE_INFINITY } }, "cannot hold Infinity"],
    [{ input: { pick: () => 1 } }, "cannot hold a function"],
    [{ check: true }, "check: give a function"],
  ]) {
    const error = await once({ operation: "refund", ...mistake }, work).catch((thrown) => thrown);
    expect([error.name, error.message]).toEqual(["TypeError", expect.stringContaining(message)]);
  }
  expect(work).not.toHaveBeenCalled();

  class Order {
    order = 41;
  }
  await once(REFUND, work);
  expect((await once({ ...REFUND, input: new Order() }, work)).replayed).toBe(true);
});

test.each([
  [undefined, false],
  ["omit", true],
])("under nulls: %s, clearing another member is a duplicate: %s", async (nulls, replayed) => {
  const { once } = await startGuard({ defaults: { nulls } });
  await once({ operation: "update", input: { id: 1, phone: null } }, counter());
  expect((await once({ operation: "update", input: { id: 1, email: null } }, counter())).replayed).toBe(
    replayed,
  );
});

test.each([[false], [[]], [null]])("a check that gives %j has found nothing", async (found) => {
  const { once } = await startGuard();
  await reasonOf(once(REFUND, fails(new Error("reset"))));
  expect(await once({ ...REFUND, check: () => found, after: 0 }, counter())).toEqual({
    value: FIRST,
    replayed: false,
  });
});

test("NotApplied frees only the call whose own function made it", async () => {
  const { once } = await startGuard();
  const charge = counter();
  const outOfStock = new NotApplied("out of stock");
  const reserve = () => once({ operation: "reserve" }, fails(outOfStock));
  const checkout = () => reasonOf(once({ operation: "checkout" }, () => charge() && reserve()));
  expect([await checkout(), await checkout(), charge.mock.calls.length]).toEqual([
    outOfStock,
    "outcome_unknown",
    1,
  ]);
  for (const _ of [1, 2]) expect(await reasonOf(reserve())).toBe(outOfStock);
});

test.each([
  ["a Response", new Response("done")],
  ["a Map, at any depth", { by: [new Map([[1, 2]])] }],
])("%s comes back as it is, and counts as applied", async (_name, value) => {
  const { once } = await startGuard();
  expect((await once(REFUND, () => value)).value).toBe(value);
  expect(await reasonOf(once(REFUND, counter()))).toBe("self_duplicate");
});

test.each([{ observe: true }, { defaults: { mode: "off" } }])(
  "under %j the function gets its own request id",
  async (settings) => {
    const { once } = await startGuard(settings);
    expect((await once({ ...REFUND, requestId: "job-41" }, ({ requestId }) => requestId)).value).toBe(
      "job-41",
    );
  },
);

test("under mode: off nothing is claimed, and notApplied frees no call that threw", async () => {
  const routes = [
    { match: "POST /free", mode: "off" },
    { match: "POST /refund", notApplied: [500] },
  ];
  const { once, adminUrl } = await startGuard({ routes, ...ADMIN });
  for (const _ of [1, 2]) expect((await once({ operation: "free" }, counter())).replayed).toBe(false);
  expect(await adminAt(adminUrl).list()).toEqual([]);
  await reasonOf(once(REFUND, fails(new Error("reset"))));
  expect(await reasonOf(once(REFUND, counter()))).toBe("outcome_unknown");
});

test("the signal aborts once the claim is lost", async () => {
  const { once } = await startGuard({ lease: "1s" });
  const { value } = await once(REFUND, async ({ signal }) => {
    const before = signal.aborted;
    // The process stalls for longer than its lease.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
    await expect.poll(() => signal.aborted).toBe(true);
    return before;
  });
  expect(value).toBe(false);
});

test("the refusal of an unknown call advises what a function has, and no setting of the proxy", async () => {
  const { once } = await startGuard();
  await once(REFUND, () => Promise.reject(new Error("reset"))).catch(() => undefined);
  const { message } = await once(REFUND, counter()).catch((error) => error);
  expect(message).toMatch(/pass check.*NotApplied/);
  expect(message).not.toMatch(/probe|onUnknown/);
});
