import type { Layer } from "../core/records.ts";
import type { Outcome } from "../core/settle.ts";

/** What the journal says of one guarded request. `docs/journal.md` describes each field. */
export interface JournalEntry {
  readonly time: string;
  readonly request_id: string | null;
  /** The request brought no id of its own. */
  readonly minted: boolean;
  readonly attempt: number;
  readonly process: string;
  /** JSON text. */
  readonly id: string | undefined;
  readonly content_key: string | null;
  readonly caller: string;
  readonly gateway: string;
  readonly operation: string;
  readonly resource: string;
  readonly route: string | null;
  readonly verdict: string;
  readonly outcome: Outcome | null;
  readonly status: number | null;
  readonly layer: Layer | null;
  readonly ms: number;
  readonly mode?: "observe" | "unguarded";
  /** JSON text: under `observe`, the id of the write that this one duplicates. */
  readonly first_id?: string;
  /** JSON text. */
  readonly arguments?: string;
}

export function jsonLine({ id, first_id, arguments: body, ...plain }: JournalEntry): string {
  return withRawMembers(plain, { id: id ?? "null", first_id, arguments: body });
}

/** JSON.stringify of an object that is not empty, with more members given as JSON text, which keeps 64-bit numbers whole. */
export function withRawMembers(plain: object, raw: Record<string, string | undefined>): string {
  let text = JSON.stringify(plain).slice(0, -1);
  for (const [name, value] of Object.entries(raw)) {
    // In valid JSON a line break can only be spacing.
    if (value !== undefined) text += `,"${name}":${value.replace(/[\r\n]+/g, " ")}`;
  }
  return `${text}}`;
}
