import { planClaim } from "../../src/engine/rules/claim.ts";
import { settled } from "../../src/engine/rules/settle.ts";
import { Snapshot } from "../../src/engine/rules/snapshot.ts";
import { writeOf } from "../support/writes.ts";

export const APPLIED = {
  outcome: "applied",
  id: "7",
  created: [],
  response: { head: { status: 201, headers: [] } },
};
export const UNKNOWN = { outcome: "unknown", layer: "network", cause: "reset" };
export const REFUSED = { outcome: "not-applied" };
export const IN_FLIGHT = undefined;

/** What a store holds at `now`, after each `[write, result]` was claimed and settled, a millisecond apart. */
export function snapshotAfter(steps, now, options) {
  const entries = new Map();
  const at = (moment) => {
    const snapshot = new Snapshot(moment);
    for (const [key, entry] of entries) if (entry?.expiresAt > moment) snapshot.add(key, entry);
    return snapshot;
  };
  for (const [moment, [write, result]] of steps.entries()) {
    const terms = { token: `t${moment}`, atomic: true, deadline: moment + 1500 };
    const claim = planClaim(writeOf({ options, ...write }), at(moment), terms, undefined);
    for (const { key, next } of claim.changes) entries.set(key, next);
    if (result) entries.set(claim.key, settled(claim, result, moment, `s${moment}`));
  }
  return at(now);
}
