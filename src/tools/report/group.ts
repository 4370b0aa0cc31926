// The report's main findings are groups. A group lists the attempts of one write that reached the API more than once.
// It never says which of the resulting records to keep, because a journal cannot show which one is in use.

/**
 * The reasons for which the report lists a request as a further attempt at an earlier write. `isRetry` is true if the
 * reason is good evidence of a retry, and false if the caller may have meant a separate write.
 */
export const REASONS = {
  sameRequestId: { isRetry: true, text: "same request id" },
  otherCredentials: { isRetry: true, text: "same request id, other credentials" },
  afterLoss: { isRetry: true, text: "same content, after a lost answer" },
  afterError: { isRetry: true, text: "same content, after an error" },
  header: { isRetry: true, text: "same content, and a header calls it a retry" },
  anonymous: { isRetry: false, text: "anonymous, so it may be someone else at the same address" },
  timestamp: { isRetry: false, text: "only a timestamp differs" },
  overlap: { isRetry: false, text: "same content, sent before the last was answered" },
  content: { isRetry: false, text: "same content" },
  newId: { isRetry: false, text: "same content, new request id" },
  otherCaller: { isRetry: false, text: "same content, other credentials, after a lost answer or an error" },
} as const;

export type GroupReason = keyof typeof REASONS;

/**
 * The lists into which the report sorts its findings, the most urgent first. Each finding is a `WriteGroup`, and is on
 * exactly one list. A group normally holds the attempts of one write. A group on the `lookalike` list holds two
 * separate writes instead.
 */
export const LISTS = {
  retried: {
    title: "Retried writes that may have been stored more than once",
    note: "The API accepted more than one attempt, or an attempt failed in a way that may have stored it. Look each attempt up in the API. The journal cannot show which record is in use, or whether one has been deleted.",
  },
  unsure: {
    title: "Repeats that may be retries, or separate writes",
    note: "These requests share their content or their request id, but the caller may have meant each of them. Ask whoever sent them.",
  },
  lookalike: {
    title: "Separate writes that look like retries",
    note: "Each second request has a new request id or other credentials, so it counts as a write of its own. It is a duplicate if its caller changes those when it retries.",
  },
  harmless: {
    title: "Retried writes with no sign of a second record",
    note: "The API refused the other attempts or returned the record that it had already made, or the write is a PUT or a DELETE.",
  },
} as const;

export type ListName = keyof typeof LISTS;
export const LIST_NAMES = Object.keys(LISTS) as ListName[];

export interface GroupAttempt {
  /** When the attempt arrived. Undefined if the journal has no line for this attempt, but only for its retry. */
  readonly time: number | undefined;
  readonly status: number | undefined;
  readonly outcome: "applied" | "not-applied" | "unknown";
  /**
   * The id that the API returned for this attempt. It is kept as JSON text, so that a 64-bit number loses no digits.
   */
  readonly id: string | undefined;
  /** The path in the answer's Location, if the id was taken from there. */
  readonly location: string | undefined;
  readonly delivered: boolean | undefined;
  /**
   * A number that stands for the attempt's content. Attempts with equal content get the same number: the contents A, B,
   * A get 1, 2, 1.
   */
  readonly content: number;
  /** Why this attempt is listed with those before it. The first attempt has no reason. */
  readonly reason: GroupReason | undefined;
}

export interface WriteGroup {
  readonly list: ListName;
  /** The HTTP method, or the name of the MCP tool or GraphQL mutation. */
  readonly operation: string;
  readonly path: string;
  readonly requestId: string | undefined;
  /** True if the gateway minted `requestId`, because the first attempt had none. */
  readonly minted: boolean;
  readonly attempts: readonly GroupAttempt[];
  /**
   * Pairs of ids, as JSON text. Each pair names two records that the API made from the same content, the earlier one
   * first.
   */
  readonly pairs: readonly (readonly [string, string])[];
}

export function whyOf({ attempts }: WriteGroup): string {
  return [...new Set(attempts.flatMap(({ reason }) => (reason ? REASONS[reason].text : [])))].join("; ");
}

export function contentDiffers({ attempts }: WriteGroup): boolean {
  return attempts.some(({ content }) => content > 1);
}
