import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { loaded, routesOf, uncommented } from "../routes/load.ts";
import { inventory, line } from "./journal.ts";

const suggested = async (lines) => (await inventory(lines.flat().map(line))).suggestedConfig;
/** The API accepted one body from two more callers. */
const collisions = (fields) =>
  ["bob", "carol"].map((caller) => ({
    verdict: "third_party_collision",
    caller,
    request_id: caller,
    ...fields,
  }));
const REFUSED = { outcome: "not-applied", status: 409, id: null, layer: "upstream" };
const byContent = (fields) => ({ at: 900, verdict: "self_duplicate", minted: true, first_id: 1, ...fields });
const NO_IDS = { id: null, first_id: undefined };
const UNKNOWN = { outcome: "unknown", layer: "upstream", id: null };
const PROBE = { get: "/lookup?request_id={request_id}" };
const TRANSPARENT = { preset: "transparent" };

// biome-ignore format: one case a row
test.each([
  ["one body from several callers", [collisions()], {}, { others: "allow" }],
  ["a repeat that the API refused", [{}, byContent(REFUSED)], {}, {}],
  ["malformed JSON", [{ verdict: "invalid_json" }], {}, { invalidJson: "forward" }],
  ["second records", [{}, byContent({ id: 2 })], {}, TRANSPARENT],
  ["the same behind a proxy", [{}, byContent({ id: 2, arrived_at: Date.parse("2026-03-02T09:00:00.900Z"), proxied: true })], {}, { requireRequestId: true }],
  ["answers without an id", [NO_IDS, byContent(NO_IDS)], {}, { ...TRANSPARENT, idFrom: "/path/to/id" }],
  ["an id for each attempt", [{}, { at: 900, request_id: "K2", id: 2 }], {}, { newRequestId: "duplicate" }],
  ["an id with other content", [{ verdict: "request_id_reused" }], {}, { onMismatch: "replay" }],
  ["a 503 and its retry", [{ ...UNKNOWN, status: 503 }, { at: 900, verdict: "outcome_unknown" }], {}, { probe: PROBE }],
  ["a slow API", [{ ms: 95_000 }], { timeout: "3m" }, {}],
])("%s", async (_name, lines, firm, tentative) => {
  const yaml = await suggested(lines);
  const route = { match: "POST /spawn", mode: "enforce", ...firm };
  expect(parse(yaml)).toEqual({ routes: [route] });
  expect(parse(uncommented(yaml)).routes).toEqual([{ ...route, ...tentative }]);
  expect(loaded(uncommented(yaml)).routes).toHaveLength(1);
  expect(yaml.match(/^ +(?!.* # \w).*\S.*/gm)).toBe(null);
});

test("a slow push gets its time, and is still recognised", async () => {
  const yaml = await suggested([
    {},
    { resource: "/a.git/git-receive-pack", rule: "git", status: 200, ms: 95_000 },
  ]);
  expect(parse(yaml).routes).toEqual([{ match: "POST /a.git/git-receive-pack", timeout: "3m" }]);
});

test("with nothing to suggest it still loads", async () => {
  expect(loaded(await suggested([{}])).routes).toEqual([]);
});

test("an option does not spill from a folded route onto another that was seen, such as a login", async () => {
  const lines = [collisions({ resource: "/auth/7" }), { resource: "/auth/login", rule: "credentials" }];
  const routes = routesOf(uncommented(await suggested(lines)));
  expect(["/auth/8", "/auth/login"].map((path) => routes.find("POST", path))).toMatchObject([
    { others: "allow", recognize: false },
    { others: "collide", recognize: true },
  ]);
});

test("a tool's options go under its name", async () => {
  const mcp = { protocol: "mcp", resource: "/mcp", route: "POST /mcp" };
  const yaml = await suggested([
    ...["star", "404", "x:\n  mode: off"].map((operation) => collisions({ ...mcp, operation })),
    { ...mcp, operation: "quiet" },
    collisions({ protocol: "graphql", resource: "/graphql", route: "POST /graphql", operation: "addStar" }),
  ]);
  expect(parse(yaml).routes).toEqual([
    { match: "POST /graphql", protocol: "graphql", mode: "enforce" },
    { match: "POST /mcp", protocol: "mcp", tools: { star: { mode: "enforce" }, 404: { mode: "enforce" } } },
  ]);
  expect(loaded(uncommented(yaml)).routes).toHaveLength(2);
});

test("no path that a caller sends can break the file, or widen a rule", async () => {
  const pieces = [
    "/",
    "*",
    "%2A",
    ":",
    "%3A",
    "{",
    "}",
    "#",
    " ",
    "\n",
    "\r",
    '"',
    "'",
    "\\",
    "\u0085",
    "\u2028",
    "\u202e",
    "&",
    "a",
    "é",
  ];
  const paths = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 }).map((path) => `/${path}`);
  const yaml = await suggested(
    fc.sample(paths, { seed: 1, numRuns: 190 }).map((resource) => collisions({ resource })),
  );
  const { routes } = loaded(yaml);
  expect(routes.length).toBeGreaterThan(20);
  expect(new Set(routes.flatMap(Object.keys))).toEqual(new Set(["match", "mode"]));
  expect(routes.flatMap(({ match }) => match.segments).filter((segment) => /^:|\*/.test(segment))).toEqual(
    [],
  );
  expect(yaml).not.toMatch(/[\r\u0085\u2028\u202e]/);
});
