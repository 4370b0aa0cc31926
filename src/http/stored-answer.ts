import type { AnswerSettings, BasicSettings } from "../config/route.ts";
import type { KeptAnswer } from "../engine/outcome.ts";
import type { StoredWrite } from "../engine/rules/snapshot.ts";
import type { Intent } from "../flow/intent.ts";
import { idOf } from "../flow/result.ts";
import { keep, mayHoldCredential, open, type PlainAnswer, sealed, standInFor } from "../flow/seal.ts";
import type { Log } from "../journal/log.ts";
import { lastSegmentOf } from "../key/path.ts";
import { MASK, maskCredentials } from "../secrets/mask.ts";
import { holdsCredential } from "../secrets/shapes.ts";
import { proofIn } from "./identity/credentials.ts";
import { Answer } from "./message/answer.ts";
import { HeaderList } from "./message/header-list.ts";
import { mayStoreHeader } from "./message/header-names.ts";
import type { AnswerReading } from "./protocol.ts";

/**
 * The head of an answer as it is stored. Both members are absent if the write came by a way in that is not HTTP, such
 * as stdio or `once`.
 */
interface StoredHead {
  readonly status?: number;
  /** The names and values, alternating. */
  readonly headers?: readonly string[];
}

/** Returns the answer as it is stored: without its cookies, and sealed (encrypted) if it may hold a credential. */
export function keepAnswer(answer: Answer, intent: Intent, log: Log): KeptAnswer {
  const { stored, isSensitive } = storable(answer, intent.content.print.resource);
  return keep(stored, isSensitive, intent, log);
}

/**
 * Returns the answer to store when a receipt or a ruling settles a write and no request from its caller is at hand.
 * Returns undefined if the answer cannot be stored safely.
 */
export function keepWithoutCaller(answer: Answer, resource: string): KeptAnswer | undefined {
  const { stored, isSensitive } = storable(answer, resource);
  const { storeKey } = answer.route;
  // The caller's credentials are not at hand, so only the route's `storeKey` can encrypt the answer.
  if (storeKey !== undefined) return sealed(stored, "storeKey", storeKey);
  // If `resource` is masked, the request's URL held a secret that the answer may echo. The secret is no longer known,
  // so the answer cannot be checked for it and is not stored.
  return isSensitive || resource.includes(MASK) ? undefined : stored;
}

function storable(
  { status, headers, body, plain, route }: Answer,
  resource: string,
): { stored: PlainAnswer; isSensitive: boolean } {
  const callerHeaders = typeof route.caller === "object" ? route.caller.headers : [];
  const kept: string[] = [];
  let isSensitive = plain === undefined || mayHoldCredential(plain, resource, route);
  headers.forEach((name, value, spelling) => {
    if (!mayStoreHeader(name, callerHeaders)) return;
    kept.push(spelling, value);
    isSensitive ||= isSensitiveHeader(name, value, route);
  });
  return { stored: { head: { status, headers: kept } satisfies StoredHead, body: body.bytes }, isSensitive };
}

/**
 * Returns the answer to replay for the write `first`:
 * - its stored answer, if this request can decrypt it;
 * - a 200 that the gateway makes up, if no answer was stored but the write was confirmed, as by a probe or an operator;
 * - undefined otherwise.
 */
export function storedAnswer(first: StoredWrite, intent: Intent): Answer | undefined {
  const { record } = first;
  const { route } = intent.operation;
  const kept = open(first, intent);
  if (kept) {
    const { status = 200, headers } = kept.head as StoredHead;
    return new Answer({ status, headers: new HeaderList(headers) }, { bytes: kept.body, whole: true }, route);
  }
  if (record.state !== "applied" || !record.confirmedBy || record.seal) return undefined;
  const bytes = Buffer.from(standInFor(record));
  const headers = new HeaderList([
    "Content-Type",
    "application/json",
    "Content-Length",
    String(bytes.length),
  ]);
  return new Answer({ status: 200, headers }, { bytes, whole: true }, route);
}

function isSensitiveHeader(name: string, value: string, { secrets }: BasicSettings): boolean {
  if (secrets.names.includes(name) || proofIn(name, value) === "secret") return true;
  if (!/^((content-)?location|link|refresh)$/.test(name)) return false;
  const target = `/${value.replace(/^[^/]*\/(\/[^/]*\/?)?/, "")}`;
  return maskCredentials(target, secrets) !== target || holdsCredential(value);
}

/**
 * Returns the id and the location of the record that the write created. Operators see both, so credentials must be kept
 * out. If the location holds a credential, the location is omitted. If it also ends in the id, the id is omitted too.
 */
export function idAndLocationOf(
  reading: AnswerReading,
  route: AnswerSettings,
): { id: string | undefined; location?: string } {
  const { location } = reading;
  const id = idOf(reading, route);
  if (location === undefined || maskCredentials(location, route.secrets) === location)
    return { id, location };
  return { id: id === JSON.stringify(lastSegmentOf(location)) ? undefined : id };
}
