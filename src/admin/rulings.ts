import type { Routes } from "../config/routes.ts";
import { apiIdOf } from "../engine/record.ts";
import { type Resolution, type Ruling, rulingOnOneOf, type Subject } from "../engine/rules/ruling.ts";
import type { Confirmation } from "../engine/rules/settle.ts";
import type { Listed, RulingResult, WriteAdmin } from "../engine/write-admin.ts";
import { answerOf, appliedBy } from "../http/receipts/answer.ts";
import { keepWithoutCaller } from "../http/stored-answer.ts";
import type { Journal } from "../journal/journal.ts";
import type { Settled } from "./contract.ts";
import { AdminProblem, invalid } from "./problem.ts";
import type { RulingOnAll } from "./requests.ts";
import { select } from "./selection.ts";
import { isoTime, itemOf, keyOf, notFound } from "./writes.ts";

/**
 * One API call settles at most this many writes. A longer call might still be running when its client times out, or
 * when a shutdown stops waiting for it.
 */
const SETTLED_IN_A_CALL = 1000;
/**
 * This many rulings run at once. The store can then save several in one commit, and still has time for the requests of
 * ordinary callers.
 */
const SETTLED_AT_ONCE = 100;
/**
 * A bulk ruling's `seen_at` is the time at which the operator was shown the writes. It may be up to this many
 * milliseconds in the future, because it may come from another gateway whose clock is ahead.
 */
const CLOCK_TOLERANCE = 1000;

/** Who makes a ruling: the name of the token that was used, and the address that the call came from. */
export interface Operator {
  readonly name: string;
  readonly address: string;
}

/** Carries out what operators decide, and journals each write that it changes. */
export class Rulings {
  private readonly writeAdmin: WriteAdmin;
  private readonly routes: Routes;
  private readonly journal: Journal;

  constructor(writeAdmin: WriteAdmin, routes: Routes, journal: Journal) {
    this.writeAdmin = writeAdmin;
    this.routes = routes;
    this.journal = journal;
  }

  async resolve(handle: string, resolution: Resolution, operator: Operator): Promise<void> {
    const result = await this.rule(keyOf(handle), resolution, operator);
    if (!result.done) throw refusalOf(result, resolution);
  }

  /** Turns a status and a body that an operator has given into the stored answer that the write's retries will get. */
  async answerFor(
    handle: string,
    status = 200,
    json?: string,
  ): Promise<Pick<Confirmation, "id" | "response">> {
    const write = await this.writeAdmin.show(keyOf(handle));
    if (write === undefined) throw notFound();
    const { record } = write;
    const route = this.routes.of(record);
    if (route.protocol !== "http" || record.call)
      throw invalid("A tool call or a mutation takes only an id, and no status or body.");
    const answer = answerOf(
      { status, headers: null, answer: Buffer.from(json ?? ""), isTooLarge: false },
      route,
    );
    const kept = appliedBy(answer, record, () => keepWithoutCaller(answer, record.resource));
    if (kept.response) return kept;
    throw invalid(
      "The body is past maxStoredResponse, or may hold a credential, which needs storeKey. Leave it out.",
    );
  }

  async forget(handle: string, subject: Subject, operator: Operator): Promise<void> {
    const result = await this.rule(keyOf(handle), { ...subject, outcome: "forgotten" }, operator);
    if (!result.done) throw refusalOf(result, subject);
  }

  /** Settles one page of the unknown writes that match the filters. */
  async resolveAll(
    { outcome, seen_at: seenAt, ...selection }: RulingOnAll,
    operator: Operator,
  ): Promise<Settled> {
    const { writeAdmin } = this;
    const now = writeAdmin.now();
    if (seenAt !== undefined && seenAt > now + CLOCK_TOLERANCE)
      throw invalid("seen_at: use the time at which the writes were shown, which is not in the future");
    // This relies on the list being ordered by send time, newest first. A write that is resent during paging moves to
    // the front, so later pages skip it. It must be skipped, because the operator has not seen the new attempt.
    const { writes, next } = await select(writeAdmin, this.routes, {
      ...selection,
      state: "unknown",
      limit: SETTLED_IN_A_CALL,
    });
    let settled = 0;
    const settle = async ({ key, record }: Listed): Promise<void> => {
      const ruling = rulingOnOneOf(outcome, record, seenAt, now);
      if (ruling && (await this.rule(key, ruling, operator)).done) settled++;
    };
    for (let at = 0; at < writes.length; at += SETTLED_AT_ONCE) {
      // If one ruling fails, the error is thrown only after the others of its batch have ended. That way, every ruling
      // that succeeded is in the journal by the time the call fails.
      const results = await Promise.allSettled(writes.slice(at, at + SETTLED_AT_ONCE).map(settle));
      for (const result of results) if (result.status === "rejected") throw result.reason;
    }
    return { settled, left: writes.length - settled, next: next ?? null };
  }

  private async rule(key: string, ruling: Ruling, operator: Operator): Promise<RulingResult> {
    const { writeAdmin, journal } = this;
    const startedAt = performance.now();
    const forgets = ruling.outcome === "forgotten";
    const result = await (forgets ? writeAdmin.forget(key, ruling) : writeAdmin.resolve(key, ruling));
    if (!result.done) return result;

    const { record, state, failure } = result.write;
    const item = itemOf(result.write, journal.pseudonyms);
    const { protocol } = this.routes.of(record);
    const lastOutcome = state === "in-flight" ? "unknown" : state;
    journal.print({
      request_id: item.request_id,
      minted: item.minted,
      content_key: journal.pseudonyms.contentKey(record),
      caller: item.caller,
      operation: item.operation,
      resource: item.resource,
      route: item.route,
      time: new Date().toISOString(),
      attempt: 0,
      process: operator.address,
      operator: operator.name,
      gateway: journal.gateway,
      protocol: protocol === "http" ? undefined : protocol,
      verdict: forgets ? "forgotten" : "resolved",
      id: ruling.outcome === "applied" ? ruling.id : apiIdOf(record),
      outcome: forgets ? lastOutcome : ruling.outcome,
      status: null,
      layer: failure?.layer ?? null,
      ms: Math.round((performance.now() - startedAt) * 10) / 10,
    });
    return result;
  }
}

function refusalOf(
  { why, write }: Extract<RulingResult, { done: false }>,
  { sentAt }: Subject,
): AdminProblem {
  const refusal = (reason: string, detail: string): AdminProblem =>
    new AdminProblem(409, reason, `${detail} Nothing was changed.`);
  if (why === "in-flight") return refusal("in_progress", "This write is in flight. Wait for its outcome.");
  if (why === "not-found" || write === undefined) return notFound();
  const { record } = write;
  if (why === "attempt-changed") {
    const last = isoTime(record.sentAt);
    return refusal(
      "attempt_changed",
      sentAt === undefined
        ? `This write has been sent again, last at ${last}. Check that attempt, and name it with sent_at (--sent-at).`
        : `This write was last sent at ${last}, not at ${isoTime(sentAt)}. Check that attempt before you decide.`,
    );
  }
  const id = apiIdOf(record);
  if (why === "answer-has-id")
    return refusal(
      "already_applied",
      `The answer that is stored for retries may hold the id ${id}. Correct both at once: writegate writes resolve ${write.key} --applied --correct --status N --body JSON.`,
    );
  return refusal("already_applied", `This write is known to be applied${id ? `, with the id ${id}` : ""}.`);
}
