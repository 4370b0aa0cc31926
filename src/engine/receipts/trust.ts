import type { Ms } from "../policy.ts";
import { issuedAt, type Mistake } from "./table.ts";

// A void shows that an attempt has committed no receipt. That proves that it has committed no effect only if its handler
// always commits the two together. These rules say for which attempts of a route the gateways believe so.

/** What all gateways have learned of one route's handler. This shape is stored. */
export interface Trust {
  /** For each database that a gateway has named: since when voids in it count, or null if they do not yet. */
  readonly since: Readonly<Record<string, Ms | null>>;
  /** The first mistake since trust was last restored. While it is here, no void counts. */
  readonly miss?: { readonly at: Ms; readonly mistake: Mistake };
  /** When an operator last restored trust. */
  readonly restoredAt?: Ms;
  /** Successes whose receipts have not shown up yet. They are stored so that any gateway can finish checking them. */
  readonly awaited: readonly Success[];
}

/** An attempt that the API has answered with a success. */
export interface Success {
  readonly id: string;
  readonly answeredAt: Ms;
}

/** One look into a database for the receipts of some successes. */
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

/** Without a `database`, the route counts as trusted if it is so in any of them. */
export function trustStateOf({ since, miss }: Trust, database?: string): TrustState {
  if (miss) return "distrusted";
  const times = database === undefined ? Object.values(since) : [since[database]];
  return times.some((time) => typeof time === "number") ? "trusted" : "unproven";
}

/** Whether a void of this attempt, in this database, proves that it was not applied. */
export function voidCounts({ since, miss }: Trust, database: string, id: string): boolean {
  return miss === undefined && (since[database] ?? Number.POSITIVE_INFINITY) <= issuedAt(id);
}

export function afterCheck(trust: Trust, { database, askedAt, successes, mistakes }: ReceiptCheck): Trust {
  // The operator who restored trust has taken account of all that was sent before.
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

/** An operator says that the handler is right now. Attempts that were sent before may have met the old one. */
export function restored(trust: Trust, now: Ms): Trust {
  const restoredAt = Math.floor(now);
  const since = Object.entries(trust.since).map(([database, time]) => [
    database,
    trust.miss ? restoredAt : (time ?? restoredAt),
  ]);
  // Without a miss, the successes that are awaited may still show a mistake that the operator does not know of.
  return { ...trust, ...(trust.miss && { miss: undefined, restoredAt }), since: Object.fromEntries(since) };
}
