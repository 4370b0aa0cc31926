import { FOREVER } from "../entry.ts";
import type { Notes } from "../notes.ts";
import type { Ms } from "../policy.ts";
import { NO_TRUST, restored, type Trust } from "./trust.ts";

/**
 * The record of whether a handler is trusted to write receipts never expires. If it did, a handler that once omitted a
 * receipt could start afresh and regain trust without an operator's approval.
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

  /**
   * Returns the stored record of whether the route's handler is trusted to write its receipts. Returns undefined if no
   * gateway has used receipts on this route.
   */
  read(): Promise<Trust | undefined> {
    return this.notes.get<Trust>(this.key);
  }

  /**
   * Returns the stored record of whether the route's handler is trusted. If there is no record yet, one is created from
   * the older records that writegate 0.3 kept for this route and database.
   */
  async readOrStart(database: string): Promise<Trust> {
    const found = await this.read();
    if (found) return found;
    const { api, route } = this.subject;
    // `shownAt` is when the handler became trusted, and `missedAt` is when a receipt was found missing.
    const [shownAt, missedAt] = await Promise.all(
      ["shown", "missed"].map((kind) => this.notes.get<Ms>([kind, "receipts", route, database])),
    );
    // If `api` is set, other APIs may share the store. Version 0.3 did not record which API a trusted handler
    // belonged to. So `shownAt` is ignored: trusting the wrong handler could cause a duplicate write.
    const since = { [database]: (api === undefined && shownAt) || null };
    // `missedAt` may also be about another API's handler, but it is kept. Distrusting a handler by mistake is safe,
    // because it only leaves some outcomes unknown.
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
