import type { OpenBreakers } from "../http/breaker.ts";
import { BECAME_UNKNOWN } from "../journal/journal.ts";
import type { JournalEntry } from "../journal/line.ts";
import { pathOf } from "../key/path.ts";

/** What is counted of one request. It is small, because a worker sends it to its primary. */
export interface Sample
  extends Pick<JournalEntry, "route" | "operation" | "verdict" | "outcome" | "mode" | "ms"> {
  /** True if `operation` names an MCP tool or a GraphQL mutation, and not an HTTP method. */
  readonly isAction: boolean;
  /** The request's path. It is set only if no route matched. */
  readonly path: string | undefined;
  /**
   * When the request timed out. If a timed-out write later becomes unknown, its request is reported a second time, and
   * only that second sample has this member.
   */
  readonly timedOutAt: number | undefined;
}

/** Where a gateway reports what it does, if the admin listener is on. */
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
 * The paths or tools that are counted under their own name, and not as "(other)". Callers choose these names, so their
 * number is limited.
 */
export class LabelSet {
  private readonly known = new Set<string>();

  /**
   * Returns the name if it is in the set or can be added, and otherwise undefined. Only a write that was or may have
   * been applied adds a name, so a scanner's rejected requests cannot fill the set.
   */
  admit(name: string, { outcome }: Sample): string | undefined {
    if (this.known.has(name)) return name;
    const taken = outcome === "applied" || outcome === "unknown";
    if (!taken || name.length > MAX_LENGTH || this.known.size >= MAX_NAMES) return undefined;
    this.known.add(name);
    return name;
  }
}
