import { expect, test } from "vitest";
import { KEYED_OPTIONS } from "../../src/config/key-schemes.ts";
import { parseSettings } from "../../src/config/parse.ts";
import { Routes } from "../../src/config/routes.ts";

// Stored writes carry these hashes, so they must never change. Each pair is a key scheme and a caller scheme, as release
// 6b7177b computed them.
const DEFAULT_SCHEMES = "2e6def7f a30891ce";
const EXAMPLES = {
  protocol: ["graphql", "ed80635d a30891ce"],
  others: ["allow", "2c7b498f a30891ce"],
  ignore: [["/note"], "09d49867 a30891ce"],
  only: [["/order"], "74929745 a30891ce"],
  nulls: ["keep", "936a7f6f a30891ce"],
  unicode: ["keep", "b705406d a30891ce"],
  numbers: ["exact", "9e2674a4 a30891ce"],
  invalidJson: ["forward", "8e0eb93f a30891ce"],
  forms: ["bytes", "e3d84625 a30891ce"],
  ignoreQuery: [["_"], "274326ec a30891ce"],
  keyHeaders: [["X-Version"], "298b5e54 a30891ce"],
  requestIdFrom: [{ header: "Webhook-Id" }, "b9633847 a30891ce"],
  onMismatch: ["new-write", "04d9fbde a30891ce"],
  caller: ["shared", "2e6def7f 7d058fb5"],
  tenantHeaders: [["X-Shop"], "2e6def7f 6cff89fa"],
};

/** These options only set other options, or choose the requests that they apply to. */
const INDIRECT = ["preset", "maxBody", "tools"];

function schemesUnder(defaults) {
  const routes = new Routes(parseSettings({ upstream: "http://127.0.0.1:9", defaults }));
  const { keyScheme, callerScheme } = routes.find("POST", "/orders");
  return `${keyScheme} ${callerScheme}`;
}

test("the default settings keep their schemes", () => {
  expect(schemesUnder({})).toBe(DEFAULT_SCHEMES);
});

test.each(KEYED_OPTIONS.filter((name) => !INDIRECT.includes(name)))(
  "%s gives a scheme of its own",
  (name) => {
    expect(EXAMPLES, "each option that affects keys needs an example").toHaveProperty(name);
    const [value, schemes] = EXAMPLES[name];
    expect(schemesUnder({ [name]: value })).not.toBe(schemesUnder({}));
    expect(schemesUnder({ [name]: value })).toBe(schemes);
  },
);
