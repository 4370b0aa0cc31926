import fc from "fast-check";
import { expect, test } from "vitest";
import { fingerprint } from "../../src/key/content-key.ts";
import { hasSecretMember } from "../../src/secrets/mask.ts";
import { SecretSearch } from "../../src/secrets/search.ts";

const RUNS = { seed: 6749, numRuns: 5000 };
const SETTINGS = [[], ["iban"], ["sku", "x.y"]].map((names) => ({ names, paths: [] }));

const often = (arbitrary, weight) => ({ arbitrary, weight });
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(""));
const list = (item, separator) =>
  fc.array(item, { maxLength: 4 }).map((items) => items.join(separator ?? ""));

const word = fc.oneof(
  often(fc.constantFrom("id", "title", "x", "", "note", "caf\u00e9", "\u00a0", "12", "null"), 12),
  fc.stringMatching(/^[a-z]{1,5}$/),
  often(fc.constantFrom("token", "apiKey", "pin", "IBAN", "sku", "x.y", "a[pwd]", "t%6Fken"), 2),
  fc.constantFrom("\\u0074oken", "to\\u006ben", "\\/pin", "a".repeat(121), "b".repeat(125)),
);
const sign = fc.constantFrom(":", "=", ">", " ", "&", "\\\\", '\\"', '\\":', '\\": null', "\\n", "\\u003d");
const piece = fc.oneof(often(word, 3), sign);
const string = fc.oneof(word, list(piece)).map((text) => `"${text}"`);
const space = fc.oneof(
  often(fc.constant(""), 4),
  fc.constantFrom(" ", "\n", "\r\n", "\r", "\t", " ".repeat(9), " ".repeat(10)),
);
const { json } = fc.letrec((tie) => ({
  json: fc.oneof({ maxDepth: 3 }, tie("scalar"), tie("array"), often(tie("object"), 4)),
  scalar: fc.oneof(often(string, 2), fc.constantFrom("null", "null", "true", "1.50")),
  array: list(joined(space, tie("json"), space), ",").map((items) => `[${items}]`),
  object: list(joined(space, string, space, fc.constant(":"), space, tie("json"), space), ",").map(
    (members) => `{${members}}`,
  ),
}));

const sentAs = (contentType, text) => fc.record({ contentType: fc.constant(contentType), text });
const request = fc.oneof(
  often(sentAs("application/json", joined(fc.constantFrom("", "", "\ufeff"), json, space)), 8),
  sentAs("application/json", joined(json, list(piece), json)),
  sentAs(
    "application/json",
    fc.tuple(json, fc.nat(60)).map(([text, length]) => text.slice(0, length)),
  ),
  sentAs("text/plain", json),
  sentAs("application/x-www-form-urlencoded", list(joined(word, fc.constant("="), word), "&")),
  sentAs(
    "multipart/form-data; boundary=b",
    list(word.map((name) => `--b\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n1\r\n`)),
  ),
);
const options = fc.constantFrom(
  {},
  { nulls: "keep", unicode: "keep" },
  { ignore: ["/*"] },
  { ignore: ["/token", "/id/*"] },
  { only: ["/id"] },
  { only: ["/absent"] },
);

test("a search during the key's scan finds what a search of the whole text finds, and leaves the key as it is", () => {
  const counts = { true: 0, false: 0 };
  const property = fc.property(request, options, fc.constantFrom(...SETTINGS), (sent, chosen, secrets) => {
    const body = Buffer.from(sent.text);
    const input = { operation: "POST", resource: "/", body, contentType: sent.contentType };
    const keyOptions = { ...chosen, invalidJson: "forward" };
    const search = new SecretSearch(body, secrets);
    expect(fingerprint(input, keyOptions, search)).toEqual(fingerprint(input, keyOptions));
    const expected = hasSecretMember(body.toString("latin1"), secrets);
    expect(search.holdsSecret()).toBe(expected);
    counts[expected]++;
  });
  fc.assert(property, RUNS);
  expect(Math.min(counts.true, counts.false)).toBeGreaterThan(RUNS.numRuns / 5);
});

test("a secret name is found after harmless names of its length have filled every slot", () => {
  const holdsSecret = (value) => {
    const body = Buffer.from(JSON.stringify(value));
    const search = new SecretSearch(body, SETTINGS[0]);
    fingerprint({ operation: "POST", resource: "/", body }, {}, search);
    return search.holdsSecret();
  };
  const harmless = Array.from({ length: 10_000 }, (_, at) => [`n${String(at).padStart(4, "0")}`, 1]);
  expect(holdsSecret(Object.fromEntries(harmless))).toBe(false);
  expect(holdsSecret({ token: null })).toBe(false);
  expect(holdsSecret({ token: "t" })).toBe(true);
});
