export type Outcome = "applied" | "not-applied" | "unknown";

/** Where a failure arose, on the way from the gateway to the API. */
export type Layer = "gateway" | "store" | "network" | "upstream";

/**
 * The secret that a stored answer is encrypted with: the configured `storeKey`, a secret that the caller sends with
 * each attempt, or the request's own target and content.
 */
export type Seal = "storeKey" | "caller" | "request";

/** An answer as it is stored. The engine looks into none of it. */
export interface KeptAnswer {
  /**
   * The answer's status, headers and the like, as plain JSON. An encrypted answer has no `head`, because its head is
   * encrypted together with its body, and both are stored in `body`.
   */
  readonly head?: object;
  readonly seal?: Seal;
  readonly body: Uint8Array;
}

export type NotKnownApplied =
  /** `provedBy` says what proved that the attempt was not applied. It is absent if the attempt was never sent. */
  | { readonly outcome: "not-applied"; readonly provedBy?: "rejection" | "void" }
  | { readonly outcome: "unknown"; readonly layer: Layer; readonly cause: string };

/** What became of one attempt. */
export type Result =
  | (NotKnownApplied & {
      /** The stored form of the error, if an MCP tool returned one. */
      readonly response?: KeptAnswer;
      /** The start of the error's text, if an MCP tool returned an error. */
      readonly error?: string;
      /**
       * True if a tool's error reads as final, like "no such folder". An error that mentions a timeout or says "try
       * again" is not definite.
       */
      readonly definite?: boolean;
    })
  | {
      readonly outcome: "applied";
      /** The id that the API gave to what the write created, as JSON text. */
      readonly id?: string;
      /**
       * The paths of what the write created, such as the Location of a 201. A path is left out if it can be derived
       * from `id`.
       */
      readonly created?: readonly string[];
      readonly response?: KeptAnswer;
      /** True if the caller has gone, and can no longer be given this answer. */
      readonly lost?: boolean;
      /** True if the answer only identifies a background task, and the task's result is still to come. */
      readonly deferred?: boolean;
    };

/**
 * The result of asking the API about an unknown write. `saw` is one of:
 * - `write`: the write was applied.
 * - `absence`: the API reports that the write is not there.
 * - `void`: the attempt has not committed, and never can.
 * - `nothing`: the write stays unknown, but asking again later may help.
 * - `no-proof`: the write stays unknown, and asking again will not help.
 */
export type ProbeResult =
  | {
      readonly saw: "write";
      readonly id: string | undefined;
      readonly response?: KeptAnswer;
      readonly by?: "receipt";
    }
  | { readonly saw: "absence" | "void" | "nothing" | "no-proof" };

/** Why an attempt got no answer from the API. */
export interface Failure {
  /** False only if no byte of the request left the gateway. */
  readonly sent: boolean;
  /** A short code for the cause. It contains no address, so it is safe to show to a caller. */
  readonly cause: string;
}

export const TIMEOUT = "timeout";
export const CANCELLED = "cancelled";
export const HELD_UP = "the gateway was held up past its lease";
export const NOT_APPLIED = { outcome: "not-applied" } as const;
export const REJECTED = { outcome: "not-applied", provedBy: "rejection" } as const;
export const VOIDED = { outcome: "not-applied", provedBy: "void" } as const;

export function outcomeOfFailure({ sent, cause }: Failure): NotKnownApplied {
  return sent
    ? { outcome: "unknown", layer: cause === TIMEOUT ? "upstream" : "network", cause }
    : NOT_APPLIED;
}
