import { z } from "zod";
import { flag, oneOf } from "../config/values.ts";
import type { Subject } from "../engine/rules/ruling.ts";
import { OUTCOMES } from "./contract.ts";
import { exactOrPastTime, exactTime } from "./moments.ts";

// The schemas of the queries and bodies that the admin API accepts.

const text = (error: string) => z.string(error).trim().min(1, error);

/**
 * The schema of an optional filter, where null means "no filter". A client may copy its filters from an incident, and
 * an incident that spans several routes has `route: null`.
 */
const filter = (error: string) =>
  text(error)
    .nullish()
    .transform((given) => given ?? undefined)
    .optional();

const EXCEPT_ERROR = "use a cause to leave out, such as timeout, or a list of them";
const exceptedCause = text(EXCEPT_ERROR);

export const selection = z
  .strictObject({
    since: exactOrPastTime.optional(),
    until: exactOrPastTime.optional(),
    upstream: filter("use an upstream, as an incident names it"),
    route: filter("use a route such as POST /orders/:id, or a tool"),
    cause: filter("use a cause such as 503 or ECONNRESET, or a layer"),
    except_cause: z
      .union([exceptedCause.transform((cause) => [cause]), z.array(exceptedCause)], EXCEPT_ERROR)
      .optional(),
  })
  .refine(({ since, until }) => since === undefined || until === undefined || since <= until, {
    path: ["since"],
    error: "use a time that is not later than until",
  });

export type WriteFilter = z.output<typeof selection>;

// A malformed cursor is refused. It would otherwise give an empty page, and the client would think the list had ended.
const cursor = z.string().regex(/^\d{16}w:[\da-f]{32}$/, "use the next of the page before");

const LIMIT_ERROR = "use 1 to 1000";
export const listQuery = selection
  .safeExtend({
    outcome: oneOf(...OUTCOMES).optional(),
    find: text("use a request id, a content key or the API's id").optional(),
    limit: z.coerce
      .number(LIMIT_ERROR)
      .int(LIMIT_ERROR)
      .min(1, LIMIT_ERROR)
      .max(1000, LIMIT_ERROR)
      .default(100),
    cursor: cursor.optional(),
  })
  .transform(({ outcome, ...rest }) => ({
    state: outcome === "voided" ? ("not-applied" as const) : outcome,
    ...rest,
  }));

export const incidentsQuery = selection.safeExtend({ seen_at: exactTime.optional() });

export type IncidentsQuery = z.output<typeof incidentsQuery>;

export const searchQuery = z.strictObject({ prefix: text("use the beginning of a name") });

export const namedAttempt = z.strictObject({ sent_at: exactTime.optional(), by_content: flag.optional() });

export function subjectOf({ sent_at, by_content }: z.output<typeof namedAttempt>): Subject {
  return { sentAt: sent_at, byContent: by_content };
}

const outcome = oneOf("applied", "not-applied");

const ID_ERROR = "use the API's id: a number, or a string of 1 to 1024 characters";
const STATUS_ERROR = "use the status of a success, from 200 to 299";
export const resolveBody = namedAttempt
  .extend({
    outcome,
    id: z.union([z.number(), z.string().min(1, ID_ERROR).max(1024, ID_ERROR)], ID_ERROR).nullish(),
    correct: flag.optional(),
    status: z.int(STATUS_ERROR).min(200, STATUS_ERROR).max(299, STATUS_ERROR).optional(),
    body: z.unknown().optional(),
  })
  .refine(({ outcome, id }) => outcome === "applied" || id == null, "a write that was not applied has no id")
  .refine(
    ({ outcome, status, body }) => outcome === "applied" || (status === undefined && body === undefined),
    "a write that was not applied has no status or body",
  );

export const resolveAllBody = incidentsQuery.safeExtend({ outcome, cursor: cursor.optional() });

export type RulingOnAll = z.output<typeof resolveAllBody>;

export const trustBody = z.strictObject({
  route: text("use the match of a route, such as POST /orders"),
  api: text("use the name in the setting api").optional(),
});
