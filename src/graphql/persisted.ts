import type { Notes } from "../engine/notes.ts";
import type { Ms } from "../engine/policy.ts";
import type { GraphqlInspection, Kind } from "./inspect.ts";

const LIFETIME: Ms = 30 * 86_400_000;
/**
 * How often the store entry of a persisted query is renewed while the query is in use. An expired entry might be lost
 * for good: restoring it needs the query's text, which clients stop sending once the server knows the hash.
 */
const RENEWAL: Ms = 86_400_000;
const SHORT_LIFETIME: Ms = 3_600_000;
const MAX_REMEMBERED = 10_000;

/** What is stored about one persisted query. `kind` is absent if the query only reads. */
interface Note {
  readonly kind?: Kind;
}

/**
 * Remembers whether the hash of a persisted query stands for a mutation or a read. It learns this from requests that
 * have both the hash and the text.
 */
export class PersistedQueries {
  private readonly notes: Notes;
  private readonly remembered = new Map<string, Note & { readonly storedAt: Ms }>();

  constructor(notes: Notes) {
    this.notes = notes;
  }

  /**
   * Returns how to guard a persisted query, or undefined if the query only reads. If the query's hash is not known yet,
   * returns `shown`, which is the answer inferred from this request alone.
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

    // The kind of a query is saved under its hash, for all callers. So the query's text, if present, has already been
    // checked against the hash. Otherwise an attacker could get a mutation's hash saved as a read, which is never
    // guarded.
    const note = hasText
      ? { kind: shown }
      : (known ?? ((await notes.read(stored))?.value as Note | undefined));
    if (note === undefined) return shown;
    const { kind } = note;
    // A caller could fill memory and the store by sending endless new queries. So once `MAX_REMEMBERED` queries are
    // held in memory, a new one goes only to the store, and only for `SHORT_LIFETIME`.
    const isFull = !known && remembered.size >= MAX_REMEMBERED;
    if (isFull && !hasText) return kind;
    const saved = await notes.write(stored, { kind }, isFull ? SHORT_LIFETIME : LIFETIME);
    if (isFull) return kind;
    remembered.set(key, { kind, storedAt: saved ? performance.now() : Number.NEGATIVE_INFINITY });
    return kind;
  }
}
