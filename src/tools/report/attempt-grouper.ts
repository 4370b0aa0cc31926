import type { LoggedRequest } from "./attempt.ts";

/** A group takes attempts until this many others have been read since its first. */
export const REACH = 50_000;

interface Group {
  readonly keys: string[];
  readonly attempts: LoggedRequest[];
}

/**
 * Brings together the attempts that share a key, such as a request id or a content. A line is written
 * when its request ends, so a duplicate may come before its first: nothing is judged until all are in.
 */
export class AttemptGrouper {
  private readonly byKey = new Map<string, Group>();
  /** A ring, with the group that each of the latest attempts began. */
  private readonly begun = new Array<Group | undefined>(REACH);
  private readonly judge: (attempts: LoggedRequest[]) => void;
  private next = 0;

  constructor(judge: (attempts: LoggedRequest[]) => void) {
    this.judge = judge;
  }

  /** It joins the group of the first of its keys that has one. */
  add(attempt: LoggedRequest, keys: readonly string[]): void {
    const { byKey } = this;
    const slot = this.freeSlot();
    let group = keys.map((key) => byKey.get(key)).find(Boolean);
    if (group) group.attempts.push(attempt);
    else {
      group = { keys: [], attempts: [attempt] };
      this.begun[slot] = group;
    }
    for (const key of keys) {
      if (byKey.has(key)) continue;
      byKey.set(key, group);
      group.keys.push(key);
    }
  }

  /** Judges all that are left. */
  close(): void {
    for (let left = REACH; left > 0; left--) this.freeSlot();
  }

  private freeSlot(): number {
    const slot = this.next++ % REACH;
    const oldest = this.begun[slot];
    if (oldest) {
      this.begun[slot] = undefined;
      for (const key of oldest.keys) this.byKey.delete(key);
      this.judge(oldest.attempts);
    }
    return slot;
  }
}
