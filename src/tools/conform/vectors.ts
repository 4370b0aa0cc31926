import { readFileSync } from "node:fs";
import type { Case, Level, PortAnswer } from "./protocol.ts";

export interface Vector {
  readonly name: string;
  readonly input: Case;
  readonly expected: PortAnswer;
}

/** One test vector, in the file format that `spec/vectors/README.md` describes. */
type Published = PortAnswer & {
  readonly name: string;
  readonly input: { readonly body: string } | { readonly bodyHex: string };
  readonly preimage?: unknown;
};

export function vectorsFor(level: Level): Vector[] {
  if (level !== "full") return read(level);
  const defaults = { contentType: "application/json", options: {} };
  return [...read("core"), ...read("full")].map((vector) => ({
    ...vector,
    input: { ...defaults, ...vector.input },
  }));
}

function read(level: Level): Vector[] {
  const file = new URL(`../../../spec/vectors/${level}.json`, import.meta.url);
  const published: Published[] = JSON.parse(readFileSync(file, "utf8"));
  return published.map(({ name, input, preimage: _, ...expected }) => ({
    name,
    input: caseOf(input),
    expected,
  }));
}

function caseOf(input: Published["input"]): Case {
  if ("body" in input) return { ...input, body: Buffer.from(input.body) };
  const { bodyHex, ...rest } = input;
  return { ...rest, body: Buffer.from(bodyHex, "hex") };
}
