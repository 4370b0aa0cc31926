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
  /** True if a write whose answer never left the gateway is replayed even under `onDuplicate: conflict`. */
  readonly replaysLost: boolean;
  readonly onMismatch: "reject" | "replay" | "new-write";
  readonly onUnknown: "hold" | "resend";
  /** The route's probe. Unless `absent` is set, it can prove that a write was applied, but never that it was not. */
  readonly probe?: { readonly after?: Ms; readonly absent?: unknown };
  /** True if the write changes something that exists, and so may undo an earlier write to the same target. */
  readonly changesTarget: boolean;
  /** True if the route's writes are tool calls. The engine then records which results have reached each caller. */
  readonly hasToolCalls: boolean;
  /**
   * True if a tool call that repeats its caller's last write is refused even after that write's result was delivered.
   */
  readonly stopsNextRepeat?: boolean;
  readonly timeout: Ms;
  readonly wait: Ms;
  readonly lease: Ms;
  /**
   * The longest time for which any route matches by content. A write that may undo another, as a DELETE undoes a POST,
   * is remembered this long. Otherwise a new, equal POST would be stopped as a duplicate of the undone one.
   */
  readonly undoWindow: Ms;
  readonly onStoreDown: "refuse" | "forward";
  /** How long the gateway keeps waiting for the API's answer after `timeout` has passed. */
  readonly lateAnswerWait: Ms;
  /** How long work that cannot be aborted may run before it counts as unknown. The default is `flightLimit`. */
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
 * Whether a request is sent unguarded when the store fails. A `suspect` request never is, because the store had already
 * shown a record that it may duplicate.
 */
export function goesOnWithoutStore({ onStoreDown }: Pick<Policy, "onStoreDown">, suspect = false): boolean {
  return onStoreDown === "forward" && !suspect;
}
