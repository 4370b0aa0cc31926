import fc from "fast-check";
import { expect, test } from "vitest";
import { Engine } from "../../src/engine/engine.ts";
import { ANY } from "../../src/engine/entry.ts";
import { factsText } from "../../src/engine/record-text.ts";
import { entryOf } from "../../src/engine/rules/claim.ts";
import { pending, quietRuntime, returning, routeWith, writeOf } from "../support/writes.ts";

/** What every store must do. `open` gives two connections to one new store. */
export function storeContract(open) {
  const setUp = async () => {
    const [store, other] = await open();
    const soon = () => store.now() + 10_000;
    const entry = (revision, more = {}) => ({
      revision,
      value: `{"é":"${revision}"}`,
      body: undefined,
      expiresAt: Math.ceil(store.now()) + 60_000,
      ...more,
    });
    const put = (key, expected, next, on = store) =>
      on.swap([{ key, expected, next }], soon()).then((conflict) => conflict === undefined);
    const get = async (key) => (await other.read([key], soon()))[0];
    return { store, other, soon, entry, put, get };
  };

  test("inserts only if absent, and reads back what was put", async () => {
    const { other, soon, entry, put } = await setUp();
    const first = entry("r1", { body: Buffer.from([0, 255, 13, 10]) });
    expect([await put("a", undefined, first), await put("a", undefined, entry("r2"))]).toEqual([true, false]);
    expect(await other.read(["none", "a"], soon())).toEqual([undefined, first]);
  });

  test("swaps and deletes only at the expected revision", async () => {
    const { entry, put, get } = await setUp();
    expect(await put("a", "r0", entry("r1"))).toBe(false);
    await put("a", undefined, entry("r1", { body: Buffer.from("old") }));
    const second = entry("r2");
    expect([
      await put("a", "r1", second),
      await put("a", "r1", entry("r3")),
      await put("a", "r1", undefined),
    ]).toEqual([true, false, false]);
    expect(await get("a")).toEqual(second);
    expect([await put("a", "r2", undefined), await get("a")]).toEqual([true, undefined]);
  });

  test("returns what a swap met in the place of its revision", async () => {
    const { store, soon, entry, put } = await setUp();
    const there = entry("r1", { body: Buffer.from([0, 255, 13, 10]) });
    await put("b", undefined, there);
    const changes = ["a", "b"].map((key) => ({ key, expected: undefined, next: entry("r2") }));
    expect(await store.swap(changes, soon())).toEqual({ key: "b", entry: there });
  });

  test("keeps apart the swaps that are sent together, whatever their bytes and whichever conflict", async () => {
    const { other, soon, entry, put } = await setUp();
    const bodies = ["\0", "a\0k\0\0", "#5", "\n\n", "é", "x".repeat(40_000), "plain"];
    const value = JSON.stringify({ text: "\0#é" });
    const entries = bodies.map((text, at) => entry(`r${at}`, { value, body: Buffer.from(text) }));
    const applied = await Promise.all(
      entries.flatMap((each, at) => [put(`refused${at}`, "r0", each), put(`k${at}`, undefined, each)]),
    );
    expect(applied).toEqual(entries.flatMap(() => [false, true]));
    const keys = entries.map((_, at) => `k${at}`);
    expect(await other.read(keys, soon())).toEqual(entries);
  });

  test("overwrites whatever is there when asked to", async () => {
    const { entry, put, get } = await setUp();
    expect([await put("a", ANY, entry("r1")), await put("a", ANY, entry("r2"))]).toEqual([true, true]);
    expect((await get("a")).revision).toBe("r2");
  });

  test("lets one of many rivals win", async () => {
    const { store, other, entry, put, get } = await setUp();
    const results = await Promise.all(
      Array.from({ length: 40 }, (_, n) => put("a", undefined, entry(`r${n}`), n % 2 ? store : other)),
    );
    expect(results.filter(Boolean)).toHaveLength(1);
    expect((await get("a")).revision).toBe(`r${results.indexOf(true)}`);
  });

  test("applies nothing after a mismatch, and nothing before it either if it is atomic", async () => {
    const { store, soon, entry, get } = await setUp();
    const changes = [["a"], ["b", "stale"], ["c"]].map(([key, expected]) => ({
      key,
      expected,
      next: entry("r1"),
    }));
    expect(await store.swap(changes, soon())).toEqual({ key: "b", entry: undefined });
    expect([(await get("a")) === undefined, await get("b"), await get("c")]).toEqual([
      store.atomic,
      undefined,
      undefined,
    ]);
  });

  test("takes an expired entry for absent", async () => {
    const { store, soon, entry, put, get } = await setUp();
    await put("a", undefined, entry("r1", { expiresAt: store.now() + 50 }));
    await expect.poll(() => get("a")).toBeUndefined();
    expect([
      await store.count("a", soon()),
      await put("a", "r1", entry("r2")),
      await put("a", undefined, entry("r2")),
    ]).toEqual([undefined, false, true]);
  });

  test("counts requests across connections and swaps, without changing the revision", async () => {
    const { store, other, soon, entry, put } = await setUp();
    await put("a", undefined, entry("r1"));
    expect((await Promise.all([store, other, store].map((each) => each.count("a", soon())))).sort()).toEqual([
      2, 3, 4,
    ]);
    expect([await put("a", "r1", entry("r2")), await store.count("a", soon())]).toEqual([true, 5]);
    await store.swap([{ key: "a", expected: "r2", next: entry("r3"), restartsCount: true }], soon());
    expect(await store.count("a", soon())).toBe(2);
  });

  test("counts each retry once, whether or not it does so with the claim that fails", async () => {
    const { store, other } = await setUp();
    const gates = [store, other].map((each) => new Engine(each, quietRuntime(), 100));
    const applied = returning({ outcome: "applied", id: "1", created: [] });
    const attempt = async (n) => (await gates[n % 2].run(writeOf({ requestId: "K1" }), applied)).attempt;
    await attempt(0);
    expect([await attempt(1), await attempt(2)]).toEqual([2, 3]);
    expect((await Promise.all([3, 4, 5, 6, 7, 8].map(attempt))).sort()).toEqual([4, 5, 6, 7, 8, 9]);
  });

  test("lets each swap of one turn see those before it", async () => {
    const { store, soon, entry, put, get } = await setUp();
    const many = Array.from({ length: 1500 }, (_, n) => ({
      key: `k${n}`,
      expected: undefined,
      next: entry("r1"),
    }));
    const [conflict, ...puts] = await Promise.all([
      store.swap(many, soon()),
      put("a", undefined, entry("r1")),
      put("a", undefined, entry("r2")),
    ]);
    expect([conflict, puts.sort(), (await get("k1499")).revision]).toEqual([undefined, [false, true], "r1"]);
    expect([await put("k0", "r", entry("r2")), await put("k0", "1", entry("r2"))]).toEqual([false, false]);
  });

  test("ends a call by its deadline, and never applies a swap after it", async () => {
    const { store, soon, entry, put, get } = await setUp();
    const late = store.swap([{ key: "a", expected: undefined, next: entry("r1") }], store.now() - 1000);
    await expect(late).rejects.toMatchObject({ name: "StoreError" });
    // A later swap goes the same way, so the late one has had its chance by then.
    await put("b", undefined, entry("r1"));
    expect(await get("a")).toBeUndefined();

    const changes = Array.from({ length: 200 }, (_, n) => ({
      key: `k${n}`,
      expected: undefined,
      next: entry("r1"),
    }));
    const deadlines = changes.map((_, n) => store.now() + n / 2);
    await Promise.allSettled(changes.map((change, n) => store.swap([change], deadlines[n])));
    await expect.poll(() => store.now()).toBeGreaterThan(deadlines.at(-1));
    const keys = changes.map(({ key }) => key);
    const atDeadline = await store.read(keys, soon());
    await put("c", undefined, entry("r1"));
    expect(await store.read(keys, soon())).toEqual(atDeadline);
  });

  test("lists and counts the writes of all connections, from their claims on", async () => {
    const { store, other } = await setUp();
    const gate = new Engine(store, quietRuntime(), 0);
    const run = (requestId, execute) =>
      gate.run(writeOf({ requestId, contentKey: `of ${requestId}` }), execute);
    const ids = async (query) =>
      (await other.list({ limit: 10, ...query })).writes.map(({ record }) => record.requestId);
    await run("K1", returning({ outcome: "applied", id: '"re_1"', created: [] }));
    await run("K2", returning({ outcome: "unknown", layer: "network", cause: "reset" }));
    await run("K3", returning({ outcome: "not-applied" }));
    const slow = pending();
    const inFlight = run("K4", slow);
    await slow.started;

    expect(await ids({})).toEqual(["K4", "K2", "K1"]);
    const states = ["applied", "unknown", "in-flight"];
    expect(await Promise.all(states.map((state) => ids({ state })))).toEqual([["K1"], ["K2"], ["K4"]]);
    const names = ["re_1", "K2", "of K4", "K3"];
    expect(await Promise.all(names.map((find) => ids({ find })))).toEqual([["K1"], ["K2"], ["K4"], []]);
    const { next: cursor } = await other.list({ limit: 2 });
    expect([await ids({ cursor }), (await other.countUnknown()).unknown]).toEqual([["K1"], 1]);
    slow.finish({ outcome: "not-applied" });
    await inFlight;
  });

  test("lists and finds many writes in order, whoever settled them and however long they live", async () => {
    const { store, other, soon } = await setUp();
    const began = Math.floor(store.now()) - 3_600_000;
    const gaps = fc.sample(fc.constantFrom(0, 1, 1, 3, 120, 20_000), { seed: 17, numRuns: 400 });
    const numbers = gaps.map((_, n) => n);
    const put = (n) => {
      const key = `w:${n.toString(16).padStart(32, "0")}`;
      const sentAt = began + gaps.slice(0, n + 1).reduce((sum, gap) => sum + gap);
      const facts = { requestId: `K${n}`, contentKey: `c${n % 3}`, sentAt, keyScheme: "r1" };
      const status =
        n % 7 === 0
          ? { state: "unknown", since: sentAt }
          : { state: "applied", since: sentAt, id: `"re_${n}"` };
      const policy = { ...routeWith(), retention: (1 + (n % 4)) * 86_400_000 };
      const next = entryOf(status, { facts, factsText: factsText(facts), policy }, "r1");
      const event = { kind: "outcome", key, attempt: facts };
      return [store, other][n % 2].swap([{ key, expected: undefined, next }], soon() + 20_000, event);
    };
    await Promise.all(numbers.map(put));
    const walk = async (query, cursor) => {
      const { writes, next } = await other.list({ ...query, cursor });
      return [...writes.map(({ record }) => record.requestId), ...(next ? await walk(query, next) : [])];
    };
    const latestFirst = (fits) =>
      numbers
        .filter(fits)
        .map((n) => `K${n}`)
        .reverse();
    expect(await walk({ limit: 70 })).toEqual(latestFirst(() => true));
    expect(await walk({ limit: 60, find: "c1" })).toEqual(latestFirst((n) => n % 3 === 1));
    expect(await walk({ limit: 20, state: "unknown" })).toEqual(latestFirst((n) => n % 7 === 0));
    for (const n of [1, 23, 200, 398])
      for (const find of [`K${n}`, `re_${n}`]) expect(await walk({ limit: 5, find })).toEqual([`K${n}`]);
  });

  test("has a clock that never repeats itself", async () => {
    const { store } = await setUp();
    const moments = Array.from({ length: 1000 }, () => store.now());
    expect(moments.every((moment, at) => at === 0 || moment > moments[at - 1])).toBe(true);
  });

  test("fails with a StoreError once it is closed", async () => {
    const { store, soon, entry, put } = await setUp();
    await store.close();
    await expect(store.read(["a"], soon())).rejects.toMatchObject({ name: "StoreError" });
    await expect(put("a", undefined, entry("r1"))).rejects.toMatchObject({ name: "StoreError" });
  });
}
