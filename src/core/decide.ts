import { inFlight, recentMatches, undoingsOf } from "./matches.ts";
import { idLastsUntil, standingOf } from "./records.ts";
import type { Found, View } from "./view.ts";
import type { Write } from "./write.ts";

export type OwnRefusal = "request_id_reused" | "in_progress" | "outcome_unknown" | "self_duplicate";

/** What to do with a request that meets its own write. */
export interface OwnVerdict {
  readonly action: "replay" | "resend" | OwnRefusal;
  readonly first: Found;
  readonly by: "request-id" | "content";
}

export type Decision =
  | OwnVerdict
  | { readonly action: "wait"; readonly on: Found }
  | { readonly action: "third_party_collision" }
  | { readonly action: "forward" };

/** The table in `spec/protocol.md`, row by row. `mayWait` is false once the route's `wait` is spent. */
export function decide(write: Write, view: View, mayWait: boolean): Decision {
  const { policy } = write;
  const waitFor = (found: Found): Decision | undefined =>
    mayWait && inFlight(found, view) ? { action: "wait", on: found } : undefined;

  const named = write.minted ? undefined : view.write(write.key);
  if (named && (inFlight(named, view) || view.now < idLastsUntil(named.record, policy))) {
    return waitFor(named) ?? meetOwn(write, view, named, "request-id");
  }

  const byContent = write.minted || (policy.newRequestId === "duplicate" && !write.repeat);
  const latestFirst = recentMatches(write, view).reverse();
  const own = byContent ? latestFirst.filter(({ record }) => record.caller === write.caller) : [];
  const others = latestFirst.filter(({ record }) => record.caller !== write.caller);

  for (const match of [...own, ...others]) {
    const undoings = undoingsOf(match, write, view);
    if (undoings.length === 0) {
      if (own.includes(match)) return waitFor(match) ?? meetOwn(write, view, match, "content");
      return waitFor(match) ?? { action: "third_party_collision" };
    }
    // An undoing that is still in flight may yet be refused, and then the match would stand.
    if (mayWait && undoings.every((undoing) => inFlight(undoing, view))) {
      return { action: "wait", on: undoings[0] };
    }
  }
  return { action: "forward" };
}

function meetOwn(write: Write, view: View, first: Found, by: OwnVerdict["by"]): OwnVerdict {
  const { policy } = write;
  const { record } = first;
  const verdict = (action: OwnVerdict["action"]): OwnVerdict => ({ action, first, by });

  if (record.contentKey !== write.contentKey && policy.onMismatch === "reject") {
    return verdict("request_id_reused");
  }
  if (record.state === "applied") {
    const wantsReplay = by === "request-id" || policy.onDuplicate === "replay";
    return verdict(wantsReplay && record.response ? "replay" : "self_duplicate");
  }
  if (standingOf(record, view.now) === "in-flight") return verdict("in_progress");
  return verdict(policy.onUnknown === "resend" ? "resend" : "outcome_unknown");
}

/**
 * The request id to tell the caller. An anonymous caller is known only by its address, which a
 * neighbour may share, so it is told no id that it did not bring.
 */
export function idToTell(write: Write, first: Found): string | undefined {
  if (!write.anonymous) return first.record.requestId;
  return write.minted ? undefined : write.requestId;
}

/** Whether the same request, sent again, would meet this write while it is in that state. */
export function retryMeets(write: Write, standing: "in-flight" | "unknown"): boolean {
  return !write.minted || (standing === "in-flight" ? write.policy.window : write.policy.unknownWindow) > 0;
}

/** Whether the same request, sent again, may turn an unknown outcome into a known one. */
export function retrySettles(write: Write): boolean {
  return write.policy.onUnknown === "resend" && retryMeets(write, "unknown");
}
