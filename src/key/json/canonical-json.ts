import type { Rules } from "../options.ts";
import { Scanner, type StringVisitor } from "./scanner.ts";

export type Canonical =
  | { readonly unsafe: string }
  | { readonly unsafe?: undefined; readonly bytes: Uint8Array; readonly start: number };

/** Allocating costs more than keying a small body, so bodies up to this size share buffers. */
const SHARED_BYTES = 64 * 1024;

const shared = new Scanner();

/**
 * The canonical form of a JSON text behind `head`, or the reason why it has no safe one.
 * The bytes are good until the next call. Throws a KeyError if the text is not JSON.
 */
export function canonicalJson(
  body: Uint8Array,
  rules: Rules,
  head: string,
  visitor?: StringVisitor,
): Canonical {
  const draft = (body.length > SHARED_BYTES ? new Scanner() : shared).scan(body, rules, visitor);
  return draft.unsafe === undefined ? draft.gather(head) : { unsafe: draft.unsafe };
}
