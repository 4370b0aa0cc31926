import type { OpenBreakers } from "../http/breaker.ts";
import { BECAME_UNKNOWN } from "../journal/journal.ts";
import type { JournalEntry } from "../journal/line.ts";
import { pathOf } from "../key/path.ts";

/**
 * The facts about one request that the metrics and the console count. A sample is kept small, because with `--workers`
 * every sample is sent from a worker to the primary process.
 */
export interface Sample
  extends Pick<JournalEntry, "route" | "operation" | "verdict" | "outcome" | "mode" | "ms"> {
  /** True if `operation` names an MCP tool or a GraphQL mutation, and not an HTTP method. */
  readonly isAction: boolean;
  /** The request's path. It is set only if no route matched. */
  readonly path: string | undefined;
  /**
   * If a request times out and its write later becomes unknown, a second sample reports that change. Only the second
   * sample has this field, which says when the request timed out.
   */
  readonly timedOutAt: number | undefined;
}

/** Receives a gateway's counts for the metrics and the console. It is used only if the admin listener is on. */
export interface Meter {
  count(sample: Sample): void;
  countStoreErrors(errors: number): void;
  showBreakers(open: OpenBreakers): void;
}

export function sampleOf(entry: JournalEntry): Sample {
  const { route, operation, verdict, outcome, mode, ms } = entry;
  const path = route === null ? pathOf(entry.resource) : undefined;
  const isAction = entry.protocol !== undefined;
  const timedOutAt = verdict === BECAME_UNKNOWN ? Date.parse(entry.time) : undefined;
  return { route, operation, verdict, outcome, mode, ms, path, isAction, timedOutAt };
}

const MAX_NAMES = 100;
const MAX_LENGTH = 128;

/**
 * The paths or tool names that are counted separately in the metrics and the console. Names outside this set are
 * counted together as "(other)". The set's size is limited, because callers can make up any number of names, and each
 * name takes memory.
 */
export class LabelSet {
  private readonly known = new Set<string>();

  /**
   * Returns `name` if it is in the set or can be added now. Returns undefined if it must be counted under "(other)".
   */
  admit(name: string, { outcome }: Sample): string | undefined {
    if (this.known.has(name)) return name;
    // A new name is added only if the API may have applied the write. Otherwise a bot that tries random paths would
    // fill the set with paths that the API rejects.
    const taken = outcome === "applied" || outcome === "unknown";
    if (!taken || name.length > MAX_LENGTH || this.known.size >= MAX_NAMES) return undefined;
    this.known.add(name);
    return name;
  }
}
