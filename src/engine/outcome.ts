export type Outcome = "applied" | "not-applied" | "unknown";

/** The part of the way to the API that produced a failure. */
export type Layer = "gateway" | "store" | "network" | "upstream";

/** Names what an answer was encrypted with. */
export type Seal = "storeKey" | "caller" | "request";

/** An answer as it is stored. The engine looks into none of it. */
export interface KeptAnswer {
  /** What the adapter needs beside the bytes, as plain JSON. It is absent if it lies inside a sealed `body`. */
  readonly head?: object;
  readonly seal?: Seal;
  readonly body: Uint8Array;
}

export type NotKnownApplied =
  /** `provedBy` is absent if the attempt was never sent. */
  | { readonly outcome: "not-applied"; readonly provedBy?: "rejection" | "void" }
  | { readonly outcome: "unknown"; readonly layer: Layer; readonly cause: string };

/** What became of one attempt. */
export type Result =
  /** `response` is the error of a tool, and `error` is how that begins. A `definite` one does not invite a retry. */
  | (NotKnownApplied & {
      readonly response?: KeptAnswer;
      readonly error?: string;
      readonly definite?: boolean;
    })
  | {
      readonly outcome: "applied";
      /** The API's id, as JSON text. */
      readonly id?: string;
      /** The targets that the write has created, where its id does not show them. */
      readonly created?: readonly string[];
      readonly response?: KeptAnswer;
      /** The caller can no longer be given this answer. */
      readonly lost?: boolean;
      /** The answer is only the handle of a task. */
      readonly deferred?: boolean;
    };

/**
 * What the API showed when it was asked about an unknown write. After a `void`, its attempt can never commit.
 * After `nothing`, asking again may help. After `no-proof` it will not.
 */
export type ProbeResult =
  | {
      readonly saw: "write";
      readonly id: string | undefined;
      readonly response?: KeptAnswer;
      readonly by?: "receipt";
    }
  | { readonly saw: "absence" | "void" | "nothing" | "no-proof" };

/** Why there is no answer. */
export interface Failure {
  /** False only if no byte of the request left the gateway. */
  readonly sent: boolean;
  /** A short code, which names no address and so is fit for a caller. */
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
