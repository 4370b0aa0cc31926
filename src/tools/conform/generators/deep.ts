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

/** Well-formed JSON that nests deeply. Most of the texts are within two levels of `MAX_DEPTH`. */
export const deepJsonText: fc.Arbitrary<string> = fc
  .tuple(
    depth,
    fc.constantFrom(["[", "]"], ['{"a":', "}"]),
    // These values go at the deepest level. The JSON string tests that brackets inside a string do not count as
    // nesting. A body that holds `1e999` is normally hashed as raw bytes, so that value tests that too much nesting is
    // an error even then.
    fc.constantFrom("0", "[]", "{}", "null", '"\\"[[{{"', '[{"a":null}]', "1e999"),
  )
  .map(([levels, [open, close], inmost]) => open.repeat(levels) + inmost + close.repeat(levels));
