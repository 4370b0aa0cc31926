import fc from "fast-check";
import { MAX_DEPTH } from "../../../key/json/scanner.ts";

const depth = fc.oneof(
  { withCrossShrink: true },
  { arbitrary: fc.integer({ min: MAX_DEPTH - 2, max: MAX_DEPTH + 2 }), weight: 15 },
  // An implementation must accept nesting up to `MAX_DEPTH`, and report anything deeper as too deep. Many JSON parsers
  // have a limit of their own, often 64, 128, 1,000 or 10,000 levels. The depths below catch an implementation that
  // gives a wrong result once its parser's limit is passed.
  { arbitrary: fc.integer({ min: 1, max: MAX_DEPTH }), weight: 4 },
  fc.constantFrom(1001, 10_001),
);

/** Well-formed JSON that nests deeply. Most of the texts are within two levels of `MAX_DEPTH`. */
export const deepJsonText: fc.Arbitrary<string> = fc
  .tuple(
    depth,
    fc.constantFrom(["[", "]"], ['{"a":', "}"]),
    // These values go at the deepest level. The string of brackets checks that brackets inside a string do not count as
    // nesting. The number `1e999` normally causes a body to be hashed as raw bytes. It checks that such a body is still
    // an error if it nests too deeply.
    fc.constantFrom("0", "[]", "{}", "null", '"\\"[[{{"', '[{"a":null}]', "1e999"),
  )
  .map(([levels, [open, close], inmost]) => open.repeat(levels) + inmost + close.repeat(levels));
