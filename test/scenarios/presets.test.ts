import fc from "fast-check";
import { expect, test } from "vitest";
import { parseSettings } from "../../src/config/parse.ts";
import { Routes } from "../../src/config/routes.ts";
import { Engine } from "../../src/engine/engine.ts";
import { Breakers } from "../../src/http/breakers.ts";
import { UNCOUNTED } from "../../src/http/channel.ts";
import { guard } from "../../src/http/guard.ts";
import { HeaderList } from "../../src/http/message/header-list.ts";
import { Rest } from "../../src/http/rest/rest.ts";
import { verbOf } from "../../src/http/rest/verbs.ts";
import { Pseudonyms } from "../../src/journal/pseudonyms.ts";
import { LocalCall } from "../../src/library/local-call.ts";
import { MemoryStore } from "../../src/store/memory.ts";
import { localReply } from "../support/local-reply.ts";
import { quietRuntime } from "../support/writes.ts";

// One caller makes one write, again and again, under each preset. The guard has no socket here, so that hours can pass.

const MINUTE = 60_000;
const FORM = "application/x-www-form-urlencoded";
const BODIES = {
  json: (n) => ["application/json", n % 2 ? '{"a":1,"b":2}' : '{ "b": 2, "a": 1.0 }'],
  blank: () => ["application/json", "{}"],
  none: () => ["application/json", ""],
  form: (n) => [FORM, `a=1&csrf_token=t${n}`],
};
const silent = { info: () => undefined, warn: () => undefined, warnOnce: () => undefined };

/** Gives a function that makes an attempt, and says whether it reached the API. */
function gatewayUnder(preset, write) {
  const routes = new Routes(parseSettings({ upstream: "https://api.invalid", preset }));
  const clock = { now: Date.now() };
  const store = Object.assign(new MemoryStore(), { now: () => ++clock.now });
  const breakers = new Breakers(silent);
  breakers.use(routes);
  const deps = {
    receipts: { of: () => undefined, receiptFor: () => undefined },
    protocols: { of: () => new Rest(silent) },
    formerRoutes: { routesOf: () => [] },
    engine: new Engine(store, quietRuntime(), 10),
    journal: { pseudonyms: new Pseudonyms(), add: () => undefined },
    breakers,
    log: silent,
  };

  const send = async (target, headers, [type, body], status, hangsUp) => {
    let reached = false;
    const reply = localReply();
    const { method } = write;
    const route = routes.find(method, target);
    const verb = method === "POST" ? verbOf(target) : undefined;
    const request = {
      method,
      target,
      route,
      verb,
      addresses: ["a"],
      headers: headers.add("Content-Type", type),
    };
    await guard(deps, request, {
      reply,
      memory: UNCOUNTED,
      readBody: async () => Buffer.from(body),
      upstreamHeaders: () => new HeaderList(),
      send() {
        const call = new LocalCall();
        reached = call.begin();
        if (hangsUp) reply.cut();
        call.answer({ status, headers: new HeaderList(), body: Buffer.from('{"id":1}') });
        return call;
      },
    });
    return reached;
  };

  return async ({ after, token, status, hangsUp, saysRetry, outage }, n) => {
    clock.now += after;
    const headers = () => new HeaderList(token ? ["Authorization", `Bearer ${token}`] : []);
    for (let other = 0; other < outage; other++)
      await send(`/other/${n}/${other}`, headers(), BODIES.blank(), 502);
    const own = headers()
      .set("Idempotency-Key", write.id)
      .set("X-Stainless-Retry-Count", saysRetry ? "1" : undefined);
    return send(write.target, own, BODIES[write.body](n), status, hangsUp);
  };
}

const write = fc.record({
  method: fc.constantFrom("POST", "POST", "PATCH", "PUT", "DELETE"),
  target: fc.constantFrom("/orders", "/orders/7/refund", "/query"),
  body: fc.constantFrom(...Object.keys(BODIES)),
  id: fc.constantFrom(undefined, undefined, "K1", "an-id-of-more-than-twenty-characters"),
});
const attempt = fc.record({
  after: fc.constantFrom(0, 0, 31_000, 6 * MINUTE, 61 * MINUTE, 25 * 60 * MINUTE),
  token: fc.constantFrom("old", "old", "new", undefined),
  status: fc.constantFrom(201, 201, 429, 500, 502),
  hangsUp: fc.boolean(),
  saysRetry: fc.boolean(),
  outage: fc.constantFrom(0, 0, 0, 0, 12),
});

test("strict stops every retry that transparent stops", async () => {
  const seen = { both: 0, onlyStrict: 0, neither: 0 };
  const property = fc.asyncProperty(
    write,
    fc.array(attempt, { minLength: 2, maxLength: 6 }),
    async (what, attempts) => {
      const [strict, transparent] = ["strict", "transparent"].map((preset) => gatewayUnder(preset, what));
      for (const [n, each] of attempts.entries()) {
        const [byStrict, byTransparent] = [await strict(each, n), await transparent(each, n)];
        expect(byStrict && !byTransparent, `attempt ${n} was sent only under strict`).toBe(false);
        if (n > 0) seen[byTransparent ? (byStrict ? "neither" : "onlyStrict") : "both"]++;
        // From here on the two APIs hold different writes, so the next attempt is a retry of different things.
        if (byStrict !== byTransparent) return;
      }
    },
  );
  await fc.assert(property, { seed: 20, numRuns: 1500 });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(50);
});
