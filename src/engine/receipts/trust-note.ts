import { FOREVER } from "../entry.ts";
import type { Notes } from "../notes.ts";
import type { Ms } from "../policy.ts";
import { NO_TRUST, restored, type Trust } from "./trust.ts";

/**
 * The store records whether a route's handler is trusted to write its receipts. In effect, that record never expires.
 * Otherwise the gateway would forget that it had caught a handler leaving out receipts, and could trust the handler
 * again. Only an operator may restore that trust.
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

  /**
   * Returns the stored record of whether the route's handler is trusted. If there is no record yet, one is created from
   * the older records that writegate 0.3 kept for this route and database.
   */
  async readOrStart(database: string): Promise<Trust> {
    const found = await this.read();
    if (found) return found;
    const { api, route } = this.subject;
    const [shownAt, missedAt] = await Promise.all(
      ["shown", "missed"].map((kind) => this.notes.get<Ms>([kind, "receipts", route, database])),
    );
    // Version 0.3 stored two times under a route's name: when its handler became trusted (`shownAt`), and when a
    // receipt was missing (`missedAt`). It did not store which API the route belonged to. So if this route names an
    // `api`, those times may belong to another API's route of the same name. To be safe, `shownAt` is then ignored,
    // while `missedAt` still counts against the handler.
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
