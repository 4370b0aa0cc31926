import type { Write } from "../write.ts";
import { isAnswerLost, isMarked, tracksAnswers } from "./answered.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { Undoing } from "./undo.ts";

// When a request matches an earlier write, these rules decide whether that write has since been undone. They read the
// records that `undo.ts` stores.

/** Returns the later writes that undo the earlier write `match`. If there are any, `write` is not a duplicate of it. */
export function undoingsOf(match: StoredWrite, write: Write, snapshot: Snapshot): Undoing[] {
  const { record } = match;
  if (record.state !== "applied") return [];
  const isUnanswered = (): boolean =>
    isAnswerLost(record, snapshot) ||
    (tracksAnswers(write.policy) && !isMarked(record, "answered", snapshot));
  // A caller that never got the answer to `match` is probably just retrying. So for that caller, a mere guess that
  // `match` was undone (such as `POST /unlock` after `POST /lock`) does not count.
  return laterUndoings(match, write, snapshot).filter(({ guessed }) => !(guessed && isUnanswered()));
}

/**
 * Whether a later write may have undone `match`. Even a guess counts, such as `POST /unlock` after `POST /lock`.
 * Replaying an undone write would mislead the caller, for example with the id of a deleted record.
 */
export function mayBeUndone(match: StoredWrite, write: Write, snapshot: Snapshot): boolean {
  return laterUndoings(match, write, snapshot).length > 0;
}

function laterUndoings({ record }: StoredWrite, { undo }: Write, snapshot: Snapshot): Undoing[] {
  if (record.state !== "applied" || undo === undefined) return [];
  return undo.undoingsOf(record, snapshot).filter(({ sentAt }) => sentAt > record.sentAt);
}
