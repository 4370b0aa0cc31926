import type { Notes } from "../engine/notes.ts";
import type { Ms } from "../engine/policy.ts";
import type { GraphqlInspection, Kind } from "./inspect.ts";

const LIFETIME: Ms = 30 * 86_400_000;
/**
 * The stored entry of a query that is in use is written again this often. It must not expire, because a server may keep
 * the query for ever.
 */
const RENEWAL: Ms = 86_400_000;
const SHORT_LIFETIME: Ms = 3_600_000;
const MAX_REMEMBERED = 10_000;

/** What is stored about one persisted query. `kind` is absent if the query only reads. */
interface Note {
  readonly kind?: Kind;
}

/**
 * Remembers whether the hash of a persisted query stands for a mutation or a read. A hash is checked against its text
 * before it is learned, so that no caller can mislead another.
 */
export class PersistedQueries {
  private readonly notes: Notes;
  private readonly remembered = new Map<string, Note & { readonly storedAt: Ms }>();

  constructor(notes: Notes) {
    this.notes = notes;
  }

  /**
   * Returns how to guard a persisted query, or undefined if it only reads. `shown` is how the request would be guarded
   * if nothing were stored about its hash.
   */
  async kindOf(
    { subject, hasText }: NonNullable<GraphqlInspection["persisted"]>,
    shown: Kind | undefined,
  ): Promise<Kind | undefined> {
    const { notes, remembered } = this;
    const stored = ["persisted query", ...subject];
    const key = subject.join(" ");
    const known = remembered.get(key);
    if (known && performance.now() < known.storedAt + RENEWAL) return known.kind;

    const note = hasText
      ? { kind: shown }
      : (known ?? ((await notes.read(stored))?.value as Note | undefined));
    if (note === undefined) return shown;
    const { kind } = note;
    // Anyone can send any number of new queries, so past MAX_REMEMBERED a new one is stored only for a short time.
    const isFull = !known && remembered.size >= MAX_REMEMBERED;
    if (isFull && !hasText) return kind;
    const saved = await notes.write(stored, { kind }, isFull ? SHORT_LIFETIME : LIFETIME);
    if (isFull) return kind;
    remembered.set(key, { kind, storedAt: saved ? performance.now() : Number.NEGATIVE_INFINITY });
    return kind;
  }
}
