import fc from "fast-check";
import { MAX_DEPTH } from "../../../key/json/scanner.ts";

const depth = fc.oneof(
  { withCrossShrink: true },
  { arbitrary: fc.integer({ min: MAX_DEPTH - 2, max: MAX_DEPTH + 2 }), weight: 15 },
  // Many JSON parsers have a depth limit of their own, often 64, 128, 1,000 or 10,000. The depths below catch an
  // implementation that goes wrong past its parser's limit.
  { arbitrary: fc.integer({ min: 1, max: MAX_DEPTH }), weight: 4 },
  fc.constantFrom(1001, 10_001),
);

/** Well-formed JSON that nests deeply. Most of the texts are within two levels of `MAX_DEPTH`. */
export const deepJsonText: fc.Arbitrary<string> = fc
  .tuple(
    depth,
    fc.constantFrom(["[", "]"], ['{"a":', "}"]),
    // One of these values goes at the deepest level.
    fc.constantFrom(
      "0",
      "[]",
      "{}",
      "null",
      // Brackets inside a string must not count as nesting.
      '"\\"[[{{"',
      '[{"a":null}]',
      // A body with this out-of-range number is normally hashed as raw bytes. But if the body also nests too deeply,
      // the result must be an error.
      "1e999",
    ),
  )
  .map(([levels, [open, close], inmost]) => open.repeat(levels) + inmost + close.repeat(levels));
