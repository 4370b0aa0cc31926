import fc from "fast-check";

const AWKWARD = [
  '"',
  "\\",
  "/",
  "\n",
  "\0",
  "\x7f",
  "a",
  "B",
  "1",
  "é",
  "e\u0301",
  "\u0323",
  "\u212b",
  "한",
  "\u1112\u1161",
  "\u11ab",
  "😀",
  "\uff21",
  "\ufeff",
  "\ud7ff",
];

export const text = fc.oneof(
  fc.string({ unit: fc.constantFrom(...AWKWARD), maxLength: 8 }),
  fc.string({ unit: fc.constantFrom("a", "b", " ", "!"), maxLength: 7 }),
  fc.string({ unit: "binary" }),
  fc.constantFrom("__proto__", "toJSON", "constructor", "10", "9"),
);

const number = fc.oneof(
  fc.integer(),
  fc.double({ noNaN: true, noDefaultInfinity: true }),
  fc
    .tuple(fc.integer(), fc.integer({ min: -18, max: 24 }))
    .map(([digits, power]) => Number(`${digits}e${power}`)),
);

/** JSON values whose names stay distinct in NFC. */
export const value = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(fc.constantFrom(null, true, false), number, text),
    fc.array(tie("value"), { maxLength: 4 }),
    tie("object"),
  ),
  object: fc
    .uniqueArray(fc.tuple(text, tie("value")), { selector: ([name]) => name.normalize("NFC"), maxLength: 6 })
    .map(Object.fromEntries),
})).value;

/** Writes a value as JSON in one of its many spellings. `loosely` also varies NFC and null members. */
export function spell(item, random, loosely = false) {
  const pick = (...choices) => choices[random.next().value % choices.length];
  const gap = () => pick("", "", " ", "\r\n", "\t");
  const character = (unit) => {
    const escaped = Array.from(
      { length: unit.length },
      (_, at) => `\\u${unit.charCodeAt(at).toString(16).padStart(4, "0")}`,
    ).join("");
    const plain = JSON.stringify(unit).slice(1, -1);
    return pick(plain, plain, plain, unit === "/" ? "\\/" : escaped);
  };
  const write = (part) => {
    if (typeof part === "string")
      return `"${Array.from(loosely ? part.normalize(pick("NFC", "NFD")) : part, character).join("")}"`;
    if (typeof part === "number") return spellNumber(part, pick);
    if (part === null || typeof part !== "object") return String(part);
    if (Array.isArray(part)) return `[${gap()}${part.map(write).join(`${gap()},${gap()}`)}${gap()}]`;
    const members = Object.entries(part).filter(
      ([, member]) => !loosely || member !== null || pick(true, false),
    );
    const shuffled = members.map((member) => [random.next().value, member]).sort(([a], [b]) => a - b);
    return `{${gap()}${shuffled.map(([, [name, member]]) => `${write(name)}${gap()}:${gap()}${write(member)}`).join(`,${gap()}`)}${gap()}}`;
  };
  return pick("", "\ufeff") + gap() + write(item) + gap();
}

function spellNumber(number, pick) {
  const shortest = JSON.stringify(number);
  if (number === 0) return pick("0", "-0", "0.00", "-0e7");
  const [, sign, first, rest = "", power] = /^(-?)(\d)(?:\.(\d+))?e(.+)$/.exec(number.toExponential());
  return pick(
    shortest,
    shortest.includes("e") ? shortest.toUpperCase() : shortest + (shortest.includes(".") ? "00" : ".0"),
    `${sign}${first}${rest}000e${Number(power) - rest.length - 3}`,
    `${sign}0.0${first}${rest}E${Number(power) + 2}`,
  );
}

export const choices = fc.infiniteStream(fc.noBias(fc.nat()));
