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
 * Well-formed JSON that contains a hazard, or something that is almost a hazard. The hazards are a repeated member
 * name, a lone surrogate, a long run of combining marks and an extreme number. A body with a hazard must be hashed as
 * raw bytes and not canonicalised, so these cases test where an implementation draws that line.
 */
export const hazardousTree: fc.Arbitrary<Tree> = planted(
  fc.oneof(
    repeatedName,
    asStringOrName(brokenText),
    asStringOrName(runOfMarks),
    extremeNumberText.map(literal),
  ),
);
