import fc from "fast-check";
import { encoder } from "../../../key/utf8.ts";

export const jsonType: fc.Arbitrary<string> = fc.constantFrom(
  "application/json",
  "Application/JSON",
  "application/json; charset=utf-16",
  " application/json\t;v=1",
  "application/merge-patch+json",
  "application/vnd.api+JSON; boundary=a",
);

export const otherType: fc.Arbitrary<string> = fc.constantFrom(
  "text/plain",
  "Text/Plain ; charset=UTF-8",
  "",
  "text/json",
  "application/json-seq",
  "application/x-ndjson",
  "text/plain; type=a+json",
  "text/plain; boundary=a",
  "application/x-www-form-urlencoded",
);

/**
 * Multipart boundaries, each as a pair: its spelling in Content-Type, and its spelling in the body.
 * The boundaries with dashes test delimiters that overlap. For example, `--a--a` occurs twice in `--a--a--a`.
 */
const BOUNDARIES = [
  ["b", "b"],
  ["Ab", "Ab"],
  ["-", "-"],
  ["a--a", "a--a"],
  ["a.+", "a.+"],
  ['"a; b=c"', "a; b=c"],
  ['"a\\"\\\\\\b"', 'a"\\b'],
  ['""', ""],
];

const MULTIPART_TYPES: readonly ((boundary: string) => string)[] = [
  (boundary) => `multipart/form-data; boundary=${boundary}`,
  (boundary) => `Multipart/Mixed;BOUNDARY=${boundary};charset=utf-8`,
  (boundary) => `multipart/mixed; boundary=${boundary}; boundary=x`,
  (boundary) => `multipart/related; xboundary=x; start="; boundary=x"; boundary=${boundary}`,
  (boundary) => `multipart/x+json; boundary=${boundary}`,
  () => "multipart/form-data",
];

const DELIMITER = Symbol("delimiter");

const content = fc.constantFrom(
  DELIMITER,
  DELIMITER,
  "\r\n",
  "-",
  "--",
  "a",
  "--x",
  "--ab",
  "\u{e9}",
  "0123456789",
);

export const multipart: fc.Arbitrary<{ contentType: string; body: Uint8Array }> = fc
  .tuple(fc.constantFrom(...MULTIPART_TYPES), fc.constantFrom(...BOUNDARIES), fc.array(content))
  .map(([typeWith, [parameter, boundary], parts]) => ({
    contentType: typeWith(parameter),
    body: encoder.encode(parts.map((part) => (part === DELIMITER ? `--${boundary}` : part)).join("")),
  }));
