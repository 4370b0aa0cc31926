import type { KeySettings } from "../config/route.ts";
import type { ProbeResult } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { WriteFacts } from "../engine/record.ts";
import type { Log } from "../journal/log.ts";
import type { JsonDocument } from "../json/document.ts";
import type { ProbeParams } from "./probe-params.ts";

/** The longest that the gateway waits for the answer to a request of its own, such as a probe. */
export const MAX_OWN_TIMEOUT: Ms = 10_000;

/** The API's answer to a probe, in a form that is the same for every protocol. */
export interface Shown {
  /**
   * The JSON documents in the answer, in which the probe's JSON pointers, such as `idFrom`, are looked up. The list is
   * empty if the API returned an error.
   */
  readonly documents: readonly JsonDocument[];
  readonly whole: boolean;
  readonly status?: number;
  /** A short description of the answer, for the log. */
  readonly got: string;
}

/**
 * Returns the values for all of a probe's placeholders. It adds the request id, content key and sending time of the
 * write being probed (`first`) to the values that the request supplies (`params`).
 */
export function valuesOf(params: ProbeParams, first: WriteFacts): ProbeParams {
  return new Map(params)
    .set("request_id", first.requestId)
    .set("content_key", first.contentKey)
    .set("sent_at", new Date(first.sentAt).toISOString());
}

export function findingOf(shown: Shown, route: KeySettings, log: Log): ProbeResult {
  const { probe: rule } = route;
  if (rule === undefined) return { saw: "nothing" };
  const { idFrom, absent } = rule;
  const { documents, whole, status, got } = shown;
  const id = documents.map((document) => document.textAt(idFrom)).find((text) => text !== undefined);
  if (id !== undefined) return { saw: "write", id };
  const missing =
    typeof absent === "string"
      ? whole && documents.some((document) => document.textAt(absent) === "[]")
      : absent !== undefined && status === absent;
  if (missing) return { saw: "absence" };
  log.warnRarely(
    `the probe of ${route.name ?? "defaults"} showed neither the write nor its absence (${got})`,
  );
  return { saw: "nothing" };
}
