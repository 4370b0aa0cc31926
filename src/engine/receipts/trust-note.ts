import { FOREVER } from "../entry.ts";
import type { Notes } from "../notes.ts";
import type { Ms } from "../policy.ts";
import { NO_TRUST, restored, type Trust } from "./trust.ts";

/**
 * In effect, the record of a handler's trust never expires. If it expired, a handler that was caught leaving out
 * receipts could become trusted again by itself. Only an operator may restore that trust.
 */
const LIFETIME: Ms = FOREVER;

/** Identifies a route. The API is part of that, because two APIs on one store may have routes of the same name. */
export interface TrustSubject {
  readonly api: string | undefined;
  readonly route: string;
}

/**
 * Reads and changes the stored record of whether one route's handler is trusted to write its receipts. Each method
 * rejects with a StoreError if the store fails.
 */
export class TrustNote {
  readonly subject: TrustSubject;
  private readonly notes: Notes;
  private readonly key: readonly string[];

  constructor(notes: Notes, subject: TrustSubject) {
    this.notes = notes;
    this.subject = subject;
    this.key = ["trust", subject.api ?? "", subject.route];
  }

  /** Returns the route's trust, or undefined if no gateway has used receipts on this route. */
  read(): Promise<Trust | undefined> {
    return this.notes.get<Trust>(this.key);
  }

  /** Returns the route's trust. If there is none yet, it is created from what version 0.3 stored for this database. */
  async readOrStart(database: string): Promise<Trust> {
    const found = await this.read();
    if (found) return found;
    const { api, route } = this.subject;
    const [shownAt, missedAt] = await Promise.all(
      ["shown", "missed"].map((kind) => this.notes.get<Ms>([kind, "receipts", route, database])),
    );
    // Version 0.3 did not record which API a route belonged to, so its records may be about another API's route of the
    // same name. To be safe, if `api` is set, the route takes over only a report of a missing receipt from those
    // records. It does not take over a report that the handler is trusted.
    const since = { [database]: (api === undefined && shownAt) || null };
    const miss = missedAt === undefined ? undefined : ({ at: missedAt, mistake: "missing" } as const);
    return (await this.notes.update<Trust>(
      this.key,
      LIFETIME,
      (trust = { since, miss, awaited: [] }) => trust,
    )) as Trust;
  }

  async change(next: (trust: Trust) => Trust): Promise<Trust> {
    return (await this.notes.update<Trust>(this.key, LIFETIME, (trust = NO_TRUST) => next(trust))) as Trust;
  }

  /** Restores trust at an operator's request. Returns undefined if no gateway has used receipts on this route. */
  restore(now: Ms): Promise<Trust | undefined> {
    return this.notes.update<Trust>(this.key, LIFETIME, (trust) => trust && restored(trust, now));
  }
}
