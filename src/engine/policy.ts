/** A span of time, or a moment on the store's clock, in milliseconds. */
export type Ms = number;

/** The route options that decide what happens to a write. `docs/settings.md` describes each. */
export interface Policy {
  readonly window: Ms;
  readonly answeredWindow: Ms;
  readonly unknownWindow: Ms;
  readonly retention: Ms;
  readonly unknownRetention: Ms;
  readonly others: "collide" | "allow";
  readonly newRequestId: "new-write" | "duplicate";
  readonly onDuplicate: "conflict" | "replay";
  /**
   * True if a retry gets a replay when the first answer is known to be lost, even under `onDuplicate: conflict`, which
   * would otherwise refuse it.
   */
  readonly replaysLost: boolean;
  readonly onMismatch: "reject" | "replay" | "new-write";
  readonly onUnknown: "hold" | "resend";
  /**
   * The route's probe. Any probe can prove that a write was applied. To prove that a write was not applied, the probe
   * needs `absent`, which says how to recognise an answer that means "no such write".
   */
  readonly probe?: { readonly after?: Ms; readonly absent?: unknown };
  /** True if the write changes something that exists, and so may undo an earlier write to the same target. */
  readonly changesTarget: boolean;
  /** True if the route's writes are tool calls. The engine then records which results have reached each caller. */
  readonly hasToolCalls: boolean;
  /**
   * If true, a caller that has received a tool's result may not make the same call again as its very next write. If
   * false, that second call can count as a deliberate repeat.
   */
  readonly stopsNextRepeat?: boolean;
  readonly timeout: Ms;
  readonly wait: Ms;
  readonly lease: Ms;
  /**
   * How long a write that may undo another, such as a DELETE, is remembered. It is the longest window of any route. If
   * the DELETE were forgotten before the POST that it undid, a new, equal POST would be stopped as a duplicate.
   */
  readonly undoWindow: Ms;
  readonly onStoreDown: "refuse" | "forward";
  /** How long the gateway keeps waiting for the API's answer after `timeout` has passed. */
  readonly lateAnswerWait: Ms;
  /**
   * How long an attempt may run before its outcome counts as unknown. This matters for work that the gateway cannot
   * abort, such as a function passed to `once`. The default is `flightLimit`.
   */
  readonly runLimit?: Ms;
}

export const LATE_ANSWER_WAIT: Ms = 5 * 60_000;

/** The longest that a write stays in flight. */
export function flightLimit(policy: Policy): Ms {
  return policy.timeout + policy.lateAnswerWait;
}

export function runLimitOf(policy: Policy): Ms {
  return policy.runLimit ?? flightLimit(policy);
}

export function matchesContent(policy: Policy): boolean {
  return policy.window > 0 || policy.unknownWindow > 0;
}

/**
 * Whether a request is sent without duplicate protection when the store fails. `suspect` means that the request may be
 * a duplicate, judging by what was read before the failure. Such a request is always refused.
 */
export function goesOnWithoutStore({ onStoreDown }: Pick<Policy, "onStoreDown">, suspect = false): boolean {
  return onStoreDown === "forward" && !suspect;
}
