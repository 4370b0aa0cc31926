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
  /** Under `onDuplicate: conflict`, a write whose answer never left the gateway is replayed even so. */
  readonly replaysLost: boolean;
  readonly onMismatch: "reject" | "replay" | "new-write";
  readonly onUnknown: "hold" | "resend";
  /** A probe without `absent` cannot show that a write is missing. */
  readonly probe?: { readonly after?: Ms; readonly absent?: unknown };
  /** The write changes something that exists, and so may undo an earlier write to the same target. */
  readonly changesTarget: boolean;
  /** The route's writes are tool calls, for which the engine notes what each caller has been told. */
  readonly hasToolCalls: boolean;
  /** A tool call that has returned its result is refused if it is also its caller's very next write. */
  readonly stopsNextRepeat?: boolean;
  readonly timeout: Ms;
  readonly wait: Ms;
  readonly lease: Ms;
  /** The longest match of any route: for so long, a write may matter as the undoing of another. */
  readonly undoWindow: Ms;
  readonly onStoreDown: "refuse" | "forward";
  /** How long the gateway goes on listening after `timeout`. */
  readonly lateAnswerWait: Ms;
  /** For work that cannot be broken off: how long it may run before it counts as unknown. Default: `flightLimit`. */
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

/** Whether a request goes on, unguarded, when the store fails. A `suspect` one was seen to meet a record first. */
export function goesOnWithoutStore({ onStoreDown }: Pick<Policy, "onStoreDown">, suspect = false): boolean {
  return onStoreDown === "forward" && !suspect;
}
