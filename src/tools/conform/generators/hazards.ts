import fc from "fast-check";
import { extremeNumberText } from "./numbers.ts";
import { brokenText, runOfMarks, text } from "./text.ts";
import { literal, planted, scalar, type Tree } from "./tree.ts";

const repeatedName = fc
  .tuple(text, fc.constantFrom("NFC", "NFD"), scalar, scalar, fc.boolean())
  .map(([name, form, first, second, apart]): Tree => {
    const between = apart ? [[`${name}x`, first] as const] : [];
    return { members: [[name, first], ...between, [name.normalize(form), second]] };
  });

function asStringOrName(texts: fc.Arbitrary<string>): fc.Arbitrary<Tree> {
  return fc.oneof(
    { withCrossShrink: true },
    texts,
    fc.tuple(texts, scalar).map((member) => ({ members: [member] })),
  );
}

/**
 * Generates JSON that must be hashed as raw bytes instead of being canonicalised. It also generates near misses, to
 * test where an implementation draws the line.
 */
export const hazardousTree: fc.Arbitrary<Tree> = planted(
  fc.oneof(
    repeatedName,
    asStringOrName(brokenText),
    asStringOrName(runOfMarks),
    extremeNumberText.map(literal),
  ),
);
