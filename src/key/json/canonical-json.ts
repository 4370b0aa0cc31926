import type { Rules } from "../options.ts";
import { Draft } from "./draft.ts";
import { Members } from "./members.ts";
import { Scanner } from "./scanner.ts";

export type Canonical =
  | { readonly unsafe: string }
  | { readonly unsafe?: undefined; readonly bytes: Uint8Array; readonly start: number };

/** Allocating costs more than keying a small body, so bodies up to this size share buffers. */
const SHARED_BYTES = 64 * 1024;

const sharedDraft = new Draft();
const sharedMembers = new Members(sharedDraft);

/**
 * The canonical form of a JSON text behind `head`, or the reason why it has no safe one.
 * The bytes are good until the next call. Throws a KeyError if the text is not JSON.
 */
export function canonicalJson(body: Uint8Array, rules: Rules, head: string): Canonical {
  const small = body.length <= SHARED_BYTES;
  const draft = small ? sharedDraft : new Draft();
  const members = small ? sharedMembers : new Members(draft);
  draft.load(body);
  members.top = 0;
  const scanner = new Scanner(draft, members, rules);
  scanner.document();
  if (draft.unsafe !== undefined) return { unsafe: draft.unsafe };
  // An `only` that finds nothing would give one key to every such body.
  if (rules.only.length > 0 && !scanner.found) return canonicalJson(body, { ...rules, only: [] }, head);
  return draft.gather(head);
}
