import type { Rules } from "../options.ts";
import { Scanner, type StringVisitor } from "./scanner.ts";

export type Canonical =
  | { readonly unsafe: string }
  | { readonly unsafe?: undefined; readonly bytes: Uint8Array; readonly start: number };

/** Bodies up to this size reuse one scanner and its buffers, because allocating costs more than keying a small body. */
const SHARED_BYTES = 64 * 1024;

const shared = new Scanner();

/**
 * Returns `head` followed by the canonical form of a JSON body, or else the reason why the body has no safe canonical
 * form. The returned bytes are valid only until the next call. Throws a KeyError if the body is not JSON.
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
