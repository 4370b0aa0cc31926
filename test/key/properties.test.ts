import oracle from "canonicalize";
import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonValue, spellingOf } from "../../src/conform/generators/index.ts";
import { contentKey, explainKey } from "../../src/key/index.ts";
import { isInert } from "../../src/key/json/unicode.ts";

const RUNS = { seed: 8785, numRuns: 1500 };
const request = (body) => ({ operation: "POST", resource: "/", body });
const PLAIN = { nulls: "keep", unicode: "keep" };

/** Ports are spared the characters that are newer than Unicode 14, but this implementation is not. */
const value = fc.oneof({ arbitrary: jsonValue, weight: 4 }, fc.array(fc.string({ unit: "binary" })));
const spelled = (options) => value.chain((item) => spellingOf(item, options).map((text) => [item, text]));

/** The obvious way to do what the scanner does on bytes. */
function normalised(item) {
  if (typeof item === "string") return item.normalize("NFC");
  if (item === null || typeof item !== "object") return item;
  if (Array.isArray(item)) return item.map(normalised);
  const members = Object.entries(item).filter(([, member]) => member !== null);
  return Object.fromEntries(members.map(([name, member]) => [name.normalize("NFC"), normalised(member)]));
}

/** Every copy of a value with one scalar in it changed. */
function* mutations(item) {
  if (typeof item === "string") yield `${item}x`;
  else if (typeof item === "number") yield item === 0 ? 1 : -item;
  else if (item === null || typeof item === "boolean") yield !item;
  else {
    for (const [name, member] of Object.entries(item)) {
      for (const changed of mutations(member))
        yield Array.isArray(item) ? item.with(name, changed) : { ...item, [name]: changed };
    }
  }
}

test("the byte-level path agrees with canonicalize", () => {
  const property = fc.property(spelled(), ([item, text]) => {
    expect(explainKey(request(text), PLAIN).canonical).toBe(oracle(item));
    expect(explainKey(request(text)).canonical).toBe(oracle(normalised(item)));
  });
  fc.assert(property, RUNS);
});

test("respelling a body never changes its key", () => {
  const property = fc.property(spelled({ loosely: true }), ([item, text]) => {
    expect(contentKey(request(text))).toBe(contentKey(request(JSON.stringify(item))));
  });
  fc.assert(property, RUNS);
});

test("changing a value changes the key", () => {
  const property = fc.property(value, (item) => {
    const keys = [item, ...mutations(item)].map((each) => contentKey(request([each])));
    expect(new Set(keys).size).toBe(keys.length);
  });
  fc.assert(property, RUNS);
});

test("neighbouring integers never share a key, however long", () => {
  const property = fc.property(fc.bigInt({ min: -(10n ** 30n), max: 10n ** 30n }), (integer) => {
    expect(contentKey(request([integer]))).not.toBe(contentKey(request([integer + 1n])));
  });
  fc.assert(property, RUNS);
});

test("a long fraction is copied only if it is what its double prints as", () => {
  const fractions = fc.tuple(
    fc.noBias(fc.bigInt({ min: 10n ** 15n, max: 10n ** 17n - 1n })),
    fc.integer({ min: 1, max: 24 }),
  );
  const property = fc.property(fractions, fc.integer({ min: -20, max: 52 }), ([digits, places], power) => {
    const padded = String(digits).padStart(places + 1, "0");
    const random = `${padded.slice(0, -places)}.${padded.slice(-places)}`;
    const printed = [Number(random), 2 ** power, 2 ** power * (1 - 2 ** -53)].flatMap((double) => [
      String(double),
      double.toPrecision(16),
      double.toPrecision(17),
    ]);
    // Integers keep their digits, by another rule.
    const texts = [random, ...printed].filter((text) => /\.\d*[1-9]/.test(text));
    expect(explainKey(request(`[${texts}]`)).canonical).toBe(JSON.stringify(texts.map(Number)));
  });
  fc.assert(property, { ...RUNS, numRuns: 10_000 });
});

test("a damaged body is refused exactly when JSON.parse refuses it", () => {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const succeeds = (work) => {
    try {
      work();
      return true;
    } catch {
      return false;
    }
  };
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('{}[]",:\\.-+e0u ')));
  const property = fc.property(spelled({ loosely: true }), fc.nat(), byte, ([, text], at, replacement) => {
    const bytes = Buffer.from(text);
    bytes[at % bytes.length] = replacement;
    expect(succeeds(() => contentKey(request(bytes)))).toBe(
      succeeds(() => JSON.parse(decoder.decode(bytes))),
    );
  });
  fc.assert(property, { ...RUNS, numRuns: 4000 });
});

test("no character that is copied unnormalised can join the one before it", () => {
  const followers = new Set();
  for (let codePoint = 0x80; codePoint <= 0x10ffff; codePoint++) {
    const character = String.fromCodePoint(codePoint);
    const parts = [...character.normalize("NFD")];
    if (parts.length > 1 && character.normalize("NFC") === character)
      followers.add(parts.at(-1).codePointAt(0));
  }
  expect(followers.size).toBeGreaterThan(100);
  expect([...followers].filter(isInert)).toEqual([]);
});
