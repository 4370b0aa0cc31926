import type { LoggedRequest } from "./request.ts";

/**
 * Two requests are compared only if they are within this many requests of each other in the journal. The limit bounds
 * the report's memory.
 */
export const REACH = 50_000;

interface Bucket {
  readonly keys: string[];
  /** In journal order. A retry may come before its first attempt, because a line is written when its request ends. */
  readonly requests: LoggedRequest[];
}

/**
 * Collects requests that share a key, such as a request id or a content key, into buckets. A bucket is passed to
 * `onClose` when its first request is `REACH` requests old, or when the journal ends.
 */
export class Buckets {
  private readonly byKey = new Map<string, Bucket>();
  /**
   * A ring buffer with one slot for each of the last `REACH` requests. A slot holds the bucket that its request opened,
   * if any. That bucket is closed when the slot is reused.
   */
  private readonly opened = new Array<Bucket | undefined>(REACH);
  private readonly onClose: (requests: LoggedRequest[]) => void;
  private next = 0;

  constructor(onClose: (requests: LoggedRequest[]) => void) {
    this.onClose = onClose;
  }

  /**
   * Adds the request to an open bucket that has one of its keys, trying the keys in order. If there is none, it opens a
   * new bucket.
   */
  add(request: LoggedRequest, keys: readonly string[]): void {
    const { byKey } = this;
    const slot = this.freeSlot();
    let bucket = keys.map((key) => byKey.get(key)).find(Boolean);
    if (bucket) bucket.requests.push(request);
    else {
      bucket = { keys: [], requests: [request] };
      this.opened[slot] = bucket;
    }
    for (const key of keys) {
      if (byKey.has(key)) continue;
      byKey.set(key, bucket);
      bucket.keys.push(key);
    }
  }

  closeAll(): void {
    for (let left = REACH; left > 0; left--) this.freeSlot();
  }

  private freeSlot(): number {
    const slot = this.next++ % REACH;
    const oldest = this.opened[slot];
    if (oldest) {
      this.opened[slot] = undefined;
      for (const key of oldest.keys) this.byKey.delete(key);
      this.onClose(oldest.requests);
    }
    return slot;
  }
}
