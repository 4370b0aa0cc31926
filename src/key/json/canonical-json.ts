import type { Rules } from "../options.ts";
import { Draft } from "./draft.ts";
import { Scanner } from "./scanner.ts";
import { Source } from "./source.ts";

export type Canonical =
  | { readonly unsafe: string }
  | { readonly unsafe?: undefined; readonly bytes: Uint8Array; readonly start: number };

/** Allocating costs more than keying a small body, so bodies up to this size share buffers. */
const SHARED_BYTES = 64 * 1024;

let shared: { source: Source; draft: Draft } | undefined;

/**
 * The canonical form of a JSON text behind `head`, or the reason why it has no safe one.
 * The bytes are good until the next call. Throws a KeyError if the text is not JSON.
 */
export function canonicalJson(body: Uint8Array, rules: Rules, head: string): Canonical {
  const { source, draft } = buffersFor(body.length);
  source.load(body);
  draft.reset();
  const scanner = new Scanner(source, draft, rules);
  scanner.document();
  if (draft.unsafe !== undefined) return { unsafe: draft.unsafe };
  // An `only` that finds nothing would give one key to every such body.
  if (rules.only.length > 0 && !scanner.found) return canonicalJson(body, { ...rules, only: [] }, head);
  return draft.gather(head, source);
}

function buffersFor(size: number): { source: Source; draft: Draft } {
  if (size > SHARED_BYTES) return { source: new Source(size), draft: new Draft(size) };
  shared ??= { source: new Source(SHARED_BYTES), draft: new Draft(SHARED_BYTES) };
  return shared;
}
