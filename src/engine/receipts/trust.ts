import type { Ms } from "../policy.ts";
import { issuedAt, type Mistake } from "./table.ts";

// These rules decide when a route's handler is trusted to commit each effect together with its receipt. Without that
// trust a void proves nothing, because the handler may have committed an order, say, and written no receipt.

/**
 * What the gateways know about whether one route's handler in the API writes its receipts correctly. It is kept in the
 * store as JSON, so its fields must stay compatible.
 */
export interface Trust {
  /**
   * For each database, when the handler became trusted to write its receipts there, or null if it is not trusted yet.
   * An attempt sent before that time may have committed without a receipt, so its void proves nothing.
   */
  readonly since: Readonly<Record<string, Ms | null>>;
  /**
   * Set when a receipt is first found to be missing, or committed without its effect. No void then counts as proof
   * until an operator restores trust.
   */
  readonly miss?: { readonly at: Ms; readonly mistake: Mistake };
  /** When an operator last told the gateway to trust this handler's receipts again. */
  readonly restoredAt?: Ms;
  /** Successes whose receipts have not shown up yet. They are stored so that any gateway can finish checking them. */
  readonly awaited: readonly Success[];
}

/** An attempt that the API has answered with a success. */
export interface Success {
  readonly id: string;
  readonly answeredAt: Ms;
}

/** The result of one query that looked up the receipts of a batch of successful attempts. */
export interface ReceiptCheck {
  readonly database: string;
  readonly askedAt: Ms;
  readonly successes: readonly Success[];
  readonly mistakes: ReadonlyMap<string, Mistake>;
}

/** Some frameworks commit just after their answer has gone out, so a receipt has this long to show up. */
export const COMMIT_GRACE: Ms = 5000;
const MAX_AWAITED = 200;
const MAX_DATABASES = 8;

export const NO_TRUST: Trust = { since: {}, awaited: [] };

export type TrustState = "trusted" | "unproven" | "distrusted";

/**
 * Says whether the route's handler is trusted to write its receipts to `database`. If `database` is omitted, the
 * handler counts as trusted if it is trusted for at least one database.
 */
export function trustStateOf({ since, miss }: Trust, database?: string): TrustState {
  if (miss) return "distrusted";
  const times = database === undefined ? Object.values(since) : [since[database]];
  return times.some((time) => typeof time === "number") ? "trusted" : "unproven";
}

/**
 * Whether a void would prove that the attempt `id` was not applied. The handler must be trusted for `database`, and
 * must already have been trusted when the attempt was made.
 */
export function voidCounts({ since, miss }: Trust, database: string, id: string): boolean {
  return miss === undefined && (since[database] ?? Number.POSITIVE_INFINITY) <= issuedAt(id);
}

export function afterCheck(trust: Trust, { database, askedAt, successes, mistakes }: ReceiptCheck): Trust {
  // An operator can restore trust in a handler after fixing it. Attempts from before that moment are ignored. Otherwise
  // a mistake from before the fix would make the handler distrusted again.
  const relevant = successes.filter(({ id }) => issuedAt(id) >= (trust.restoredAt ?? 0));
  const failing = relevant.filter(({ id }) => mistakes.has(id));
  const missed = failing.find(
    ({ id, answeredAt }) => mistakes.get(id) === "alone" || askedAt >= answeredAt + COMMIT_GRACE,
  );
  const miss = trust.miss ?? (missed && { at: askedAt, mistake: mistakes.get(missed.id) as Mistake });

  const checked = new Set(successes.map(({ id }) => id));
  const awaited = [...trust.awaited.filter(({ id }) => !checked.has(id)), ...failing]
    .sort((a, b) => a.answeredAt - b.answeredAt)
    .slice(0, miss ? 0 : MAX_AWAITED);

  const proofs = relevant.filter(({ id }) => !mistakes.has(id)).map(({ id }) => issuedAt(id));
  const earliest = Math.min(trust.since[database] ?? Number.POSITIVE_INFINITY, ...proofs);
  const all = { ...trust.since, [database]: Number.isFinite(earliest) ? earliest : null };
  const since = Object.fromEntries(Object.entries(all).slice(-MAX_DATABASES));
  return { since, miss, restoredAt: trust.restoredAt, awaited };
}

/**
 * Returns the trust record after an operator has declared the API's handler correct. Earlier attempts gain no trust
 * from this, because the faulty handler may have applied them without a receipt.
 */
export function restored(trust: Trust, now: Ms): Trust {
  const restoredAt = Math.floor(now);
  const since = Object.entries(trust.since).map(([database, time]) => [
    database,
    trust.miss ? restoredAt : (time ?? restoredAt),
  ]);
  // Setting `restoredAt` stops the gateway from checking earlier attempts, which could hide a mistake that has not been
  // found yet. So it is set only when there is a known mistake (`miss`) to clear.
  return { ...trust, ...(trust.miss && { miss: undefined, restoredAt }), since: Object.fromEntries(since) };
}
