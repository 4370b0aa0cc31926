import type { Delivery } from "../engine/delivery.ts";
import type { Applied } from "../engine/record.ts";
import type { Disclosure } from "../engine/rules/disclose.ts";
import type { Duplicate } from "../engine/rules/plan.ts";
import type { Write } from "../engine/write.ts";

/** A request, and the earlier write of its caller's that it has met. */
export interface Met {
  readonly write: Write;
  readonly verdict: Duplicate;
  readonly delivery: Delivery;
}

/** A write whose answer is to be given again. */
export interface Replay extends Met {
  readonly record: Applied;
  /** The first write's id, if the gateway minted it and this caller may learn it. */
  readonly mintedId: string | undefined;
}

/** Undefined unless the verdict is to replay. */
export function replayOf({ write, verdict, delivery }: Met, { requestId }: Disclosure): Replay | undefined {
  const { record } = verdict.first;
  if (verdict.kind !== "replay" || record.state !== "applied") return undefined;
  return { write, verdict, delivery, record, mintedId: record.minted ? requestId : undefined };
}
