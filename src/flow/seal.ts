import type { BasicSettings } from "../config/route.ts";
import { decryptWithStoreKeys } from "../config/store-keys.ts";
import type { KeptAnswer, Seal } from "../engine/outcome.ts";
import type { Applied } from "../engine/record.ts";
import type { StoredWrite } from "../engine/rules/snapshot.ts";
import type { Log } from "../journal/log.ts";
import { decrypt, encrypt } from "../secrets/cipher.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { holdsCredential, issuesCredentials } from "../secrets/shapes.ts";
import { latin1Of, NO_BYTES } from "../util/bytes.ts";
import { valueOfLazy } from "./content.ts";
import type { Intent } from "./intent.ts";

// Encrypts ("seals") stored answers, so that a reader of the store cannot use the credentials in them.

const WEAK_SEAL =
  "an answer holds a credential, and its caller has no lasting secret to seal it with. It is sealed with the " +
  "request's own body, which a reader of the store may be able to guess. Set storeKey (WRITEGATE_STORE_KEY)";

/** The kinds of secret with which a stored answer can be encrypted ("sealed"), the strongest first. */
const SEALS = ["storeKey", "caller", "request"] as const;

/** An answer in unencrypted form, either before it is stored or after it has been read back. */
export interface PlainAnswer {
  readonly head: object;
  readonly body: Uint8Array;
}

/**
 * Returns the secret that encrypts and decrypts this request's stored answer. `seal` says which secret to use: the
 * route's `storeKey`, the caller's credential, or the request's own target and body. Returns undefined if that secret
 * does not exist, for example if the caller has sent no credential.
 */
function secretFor(seal: Seal, { operation: { route }, content, identity }: Intent): string | undefined {
  if (seal === "storeKey") return route.storeKey;
  // The remaining kinds of secret are taken from the request. A retry can decrypt the answer only if it repeats that
  // secret exactly.
  const { print, digest } = content;
  if (seal === "request") return `${print.resource}\n${valueOfLazy(digest)}`;
  const isInUrl = maskCredentials(print.resource, route.secrets) !== print.resource;
  return identity.secret ?? (isInUrl ? print.resource : undefined);
}

/**
 * Returns the answer in the form in which it is stored. The answer is encrypted if it is sensitive or if `storeKey` is
 * set. The strongest available secret is used.
 */
export function keep(answer: PlainAnswer, isSensitive: boolean, intent: Intent, log: Log): KeptAnswer {
  if (intent.operation.route.storeKey === undefined && !isSensitive) return answer;
  const seal = SEALS.find((each) => secretFor(each, intent) !== undefined) as Seal;
  if (seal === "request") log.warnOnce(WEAK_SEAL);
  return sealed(answer, seal, secretFor(seal, intent) as string);
}

export function sealed({ head, body }: PlainAnswer, seal: Seal, secret: string): KeptAnswer {
  return { seal, body: encrypt([`${JSON.stringify(head)}\n`, body], secret) };
}

/** Returns a write's stored answer. Returns undefined if none was kept, or if this request cannot decrypt it. */
export function open(
  { record, entry: { body = NO_BYTES } }: StoredWrite,
  intent: Intent,
): PlainAnswer | undefined {
  if (record.state !== "applied" && record.state !== "unknown") return undefined;
  const { response, seal } = record;
  if (seal === undefined) return response && { head: response, body };
  const plain = unsealed(body, seal, intent);
  if (plain === undefined) return undefined;
  const end = plain.indexOf("\n");
  return { head: JSON.parse(plain.toString("utf8", 0, end)), body: plain.subarray(end + 1) };
}

function unsealed(body: Uint8Array, seal: Seal, intent: Intent): Buffer | undefined {
  if (seal === "storeKey") return decryptWithStoreKeys(body, intent.operation.route);
  const secret = secretFor(seal, intent);
  return secret === undefined ? undefined : decrypt(body, secret);
}

/** Whether the answer to a write to this resource may hold a credential. */
export function mayHoldCredential(plain: Uint8Array, resource: string, { secrets }: BasicSettings): boolean {
  if (issuesCredentials(resource)) return true;
  const text = latin1Of(plain);
  const echoesPath = secrets.paths.length > 0 && maskCredentials(resource, secrets) !== resource;
  return (
    holdsCredential(text) || echoesPath || secrets.names.some((name) => text.toLowerCase().includes(name))
  );
}

/**
 * Returns the JSON that is replayed in place of the API's answer. When a probe, a receipt or an operator confirms that
 * a write was applied, the store may have no real answer to replay.
 */
export function standInFor({ id }: Applied): string {
  return `{"id":${id ?? null},"replayed":true}`;
}
