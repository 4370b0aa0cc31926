import { expect, test } from "vitest";
import { LateCalls } from "../../src/proxy/late-calls.ts";

test("a hung upstream gives up its own late answers, and not an older one of another", () => {
  const lateCalls = new LateCalls({ warnRarely: () => undefined });
  const add = (upstream) => {
    const call = { state: "open", abort: () => Object.assign(call, { state: "broken" }) };
    lateCalls.add(upstream, call);
    return call;
  };
  const slow = add("slow");
  const hung = Array.from({ length: 4200 }, () => add("hung"));
  expect([slow, hung[0], hung.at(-1)].map(({ state }) => state)).toEqual(["open", "broken", "open"]);
});
