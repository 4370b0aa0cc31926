import type { LoggedRequest } from "./request.ts";

/** A bucket is closed once this many requests have been read since its first. That bounds the report's memory. */
export const REACH = 50_000;

interface Bucket {
  readonly keys: string[];
  readonly requests: LoggedRequest[];
}

/**
 * Collects the requests that share a key, such as a request id or a content key. A line is written when its request
 * ends, so a retry's line may come before that of its first attempt. A bucket is therefore handed on only when it is
 * closed.
 */
export class Buckets {
  private readonly byKey = new Map<string, Bucket>();
  /** A ring with a slot for each of the latest requests. A slot holds the bucket that its request opened, if any. */
  private readonly opened = new Array<Bucket | undefined>(REACH);
  private readonly onClose: (requests: LoggedRequest[]) => void;
  private next = 0;

  constructor(onClose: (requests: LoggedRequest[]) => void) {
    this.onClose = onClose;
  }

  /** Adds the request to the bucket of the first of its keys that has one, or else opens a bucket. */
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
