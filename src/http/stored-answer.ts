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
 * Works like `keepAnswer`, for a write that is settled without its caller's request, as by a receipt or a ruling. A
 * sensitive answer can then be encrypted only with the route's `storeKey`. If there is none, this returns undefined,
 * and the answer is not stored.
 */
export function keepWithoutCaller(answer: Answer, resource: string): KeptAnswer | undefined {
  const { stored, isSensitive } = storable(answer, resource);
  const { storeKey } = answer.route;
  if (storeKey !== undefined) return sealed(stored, "storeKey", storeKey);
  // `resource` is the write's stored path, in which any secret has been masked. The answer might echo that secret, but
  // the gateway no longer has the secret to search for. So a masked path makes the answer count as sensitive.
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
 * Returns the stored answer. If the write was confirmed without an answer, as by a probe or an operator, returns a 200
 * that the gateway makes up. Returns undefined if the write has no stored answer and was not confirmed in that way, or
 * if this request cannot decrypt the stored answer.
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
 * Returns the id and the location of the record that the write created. Both are shown to operators. So a location that
 * holds a credential is left out, and so is the id if it is the last segment of that location.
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
