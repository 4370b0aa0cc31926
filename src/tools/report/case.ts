/** Each sign, what it shows, and how a reader is told of it. */
export const SIGNS = {
  lost: ["retry", "the first answer was lost"],
  failed: ["retry", "the first attempt ended in an error"],
  sameId: ["retry", "same request id"],
  newCredentials: ["retry", "same request id, new credentials"],
  overlap: ["unclear", "sent before the first was answered"],
  header: ["retry", "a header calls it a retry"],
  newId: ["unclear", "same content, new request id"],
  timestamp: ["unclear", "only a timestamp differs"],
  reusedId: ["unclear", "a request id that is used for other content too"],
  sharedId: ["unclear", "a short request id, other credentials"],
  otherCaller: ["unclear", "other credentials, after a lost answer"],
  neverWaits: ["unclear", "the caller waited for no answer"],
  noEvidence: ["unclear", "the journal does not show if the first was answered"],
  sameAddress: ["unclear", "an anonymous caller, who may be another at the same address"],
  quick: ["unclear", "sent within seconds of the first answer"],
  proxied: ["unclear", "it came through a proxy, so a lost answer cannot be seen"],
  answered: ["meant", "sent after the first was answered"],
} as const;

export type Sign = keyof typeof SIGNS;

/** The ids of a record and of its double, as JSON text. */
export type Pair = readonly [first: string, second: string];

/**
 * `cleanup`: an evident retry made a second record. `retried`: the API accepted an evident retry, but no two
 * ids show what it made. `unclear`: it may have been a retry. `meant`: it was probably a new write.
 */
export type Kind = "retried" | "cleanup" | "unclear" | "meant";

/** One of the requests in a case. */
export interface Side {
  /** JSON text. */
  readonly id: string | undefined;
  readonly time: number | undefined;
  /** Whether its answer may have reached the caller. */
  readonly told: boolean;
}

/** Requests that the API accepted, and the one that they are like. */
export interface Case {
  readonly kind: Kind;
  readonly sign: Sign;
  readonly path: string;
  /** For `cleanup`, the record to keep. Otherwise the earlier request. */
  readonly first: Side;
  /** For `cleanup`, all other records of the write. Otherwise the one later request. */
  readonly others: readonly Side[];
  /** Where the engine took them for duplicates: the ids of that write's first record, and of each later one. */
  readonly pairs: readonly Pair[];
}
