import fc from "fast-check";
import { MAX_DEPTH } from "../../../key/json/scanner.ts";

const depth = fc.oneof(
  { withCrossShrink: true },
  { arbitrary: fc.integer({ min: MAX_DEPTH - 2, max: MAX_DEPTH + 2 }), weight: 15 },
  // Common parsers give up at 64, 128, 1,000 or 10,000 levels, each with an error of its own.
  { arbitrary: fc.integer({ min: 1, max: MAX_DEPTH }), weight: 4 },
  fc.constantFrom(1001, 10_001),
);

/** Well-formed JSON that nests deeply, mostly within two levels of the limit. */
export const deepJsonText: fc.Arbitrary<string> = fc
  .tuple(
    depth,
    fc.constantFrom(["[", "]"], ['{"a":', "}"]),
    // The innermost values test that brackets in a string do not count as nesting, and that a body which is too deep is
    // an error even if it also holds an unsafe number.
    fc.constantFrom("0", "[]", "{}", "null", '"\\"[[{{"', '[{"a":null}]', "1e999"),
  )
  .map(([levels, [open, close], inmost]) => open.repeat(levels) + inmost + close.repeat(levels));
