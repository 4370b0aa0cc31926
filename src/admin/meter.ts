import type { OpenBreakers } from "../http/breaker.ts";
import type { JournalEntry } from "../journal/line.ts";
import { pathOf } from "../key/path.ts";

/** What is counted of one request. It is small, because a worker sends it to its primary. */
export interface Sample
  extends Pick<JournalEntry, "route" | "operation" | "verdict" | "outcome" | "mode" | "ms"> {
  /** The operation is a tool or a mutation, not a method. */
  readonly isAction: boolean;
  /** Only where no route matched. */
  readonly path: string | undefined;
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
  return { route, operation, verdict, outcome, mode, ms, path, isAction: entry.protocol !== undefined };
}

const MAX_NAMES = 100;
const MAX_LENGTH = 128;

/** Names that callers choose, of which only so many are told apart. */
export class Names {
  private readonly known = new Set<string>();

  /** Undefined if the name has no place. One that the API refuses earns none, so guesses cannot use the places up. */
  admit(name: string, { outcome }: Sample): string | undefined {
    if (this.known.has(name)) return name;
    const taken = outcome === "applied" || outcome === "unknown";
    if (!taken || name.length > MAX_LENGTH || this.known.size >= MAX_NAMES) return undefined;
    this.known.add(name);
    return name;
  }
}
