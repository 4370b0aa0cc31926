import fc from "fast-check";
import { MAX_DEPTH } from "../../../key/json/scanner.ts";

const depth = fc.oneof(
  { withCrossShrink: true },
  { arbitrary: fc.integer({ min: MAX_DEPTH - 2, max: MAX_DEPTH + 2 }), weight: 15 },
  // Many JSON parsers have their own depth limit, often 64, 128, 1,000 or 10,000 levels. These depths catch an
  // implementation that lets its parser's limit decide the answer.
  { arbitrary: fc.integer({ min: 1, max: MAX_DEPTH }), weight: 4 },
  fc.constantFrom(1001, 10_001),
);

/** Well-formed JSON that nests deeply, mostly within two levels of the limit. */
export const deepJsonText: fc.Arbitrary<string> = fc
  .tuple(
    depth,
    fc.constantFrom(["[", "]"], ['{"a":', "}"]),
    // These values go at the deepest level. The string tests that brackets inside it do not count as nesting. `1e999`
    // tests that a body which is too deep is an error, even though that number alone would have it hashed as raw bytes.
    fc.constantFrom("0", "[]", "{}", "null", '"\\"[[{{"', '[{"a":null}]', "1e999"),
  )
  .map(([levels, [open, close], inmost]) => open.repeat(levels) + inmost + close.repeat(levels));
