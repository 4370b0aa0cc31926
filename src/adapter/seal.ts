import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import type { Route } from "../config/routes.ts";
import type { KeptAnswer, Seal } from "../engine/outcome.ts";
import type { Applied } from "../engine/record.ts";
import type { StoredWrite } from "../engine/rules/snapshot.ts";
import type { Log } from "../journal/log.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { holdsCredential, issuesCredentials } from "../secrets/shapes.ts";
import { latin1Of, NO_BYTES } from "../util/bytes.ts";
import { valueOfLazy } from "./content.ts";
import type { Intent } from "./intent.ts";

// An answer that holds a credential is encrypted with what its retry must bring, so the store alone cannot read it.

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const WEAK_SEAL =
  "an answer holds a credential, and its caller has no lasting secret to seal it with. It is sealed with the " +
  "request's own body, which a reader of the store may be able to guess. Set storeKey (WRITEGATE_STORE_KEY)";

/** The strongest first. */
const SEALS = ["storeKey", "caller", "request"] as const;

/** An answer that is to be stored, or has been read back. */
export interface PlainAnswer {
  readonly head: object;
  readonly body: Uint8Array;
}

/** What this request has to make or open such a seal with. */
function secretFor(seal: Seal, { operation: { route }, content, identity }: Intent): string | undefined {
  if (seal === "storeKey") return route.storeKey;
  const { print, digest } = content;
  if (seal === "request") return `${print.resource}\n${valueOfLazy(digest)}`;
  const isInUrl = maskCredentials(print.resource, route.secrets) !== print.resource;
  return identity.secret ?? (isInUrl ? print.resource : undefined);
}

/** The answer as it is to be stored. */
export function keep(answer: PlainAnswer, isSensitive: boolean, intent: Intent, log: Log): KeptAnswer {
  if (intent.operation.route.storeKey === undefined && !isSensitive) return answer;
  const seal = SEALS.find((each) => secretFor(each, intent) !== undefined) as Seal;
  if (seal === "request") log.warnOnce(WEAK_SEAL);
  return sealed(answer, seal, secretFor(seal, intent) as string);
}

export function sealed({ head, body }: PlainAnswer, seal: Seal, secret: string): KeptAnswer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, keyFrom(secret, nonce), nonce);
  const parts = [cipher.update(`${JSON.stringify(head)}\n`), cipher.update(body), cipher.final()];
  return { seal, body: Buffer.concat([nonce, cipher.getAuthTag(), ...parts]) };
}

/** Undefined if no answer was kept, or this request cannot open it. */
export function open(
  { record, entry: { body = NO_BYTES } }: StoredWrite,
  intent: Intent,
): PlainAnswer | undefined {
  if (!("since" in record)) return undefined;
  const { response, seal } = record;
  const secret = seal && secretFor(seal, intent);
  if (secret === undefined) return response && { head: response, body };
  const nonce = body.subarray(0, NONCE_BYTES);
  try {
    const decipher = createDecipheriv(CIPHER, keyFrom(secret, nonce), nonce, { authTagLength: TAG_BYTES });
    decipher.setAuthTag(body.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    const plain = Buffer.concat([decipher.update(body.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
    const end = plain.indexOf("\n");
    return { head: JSON.parse(plain.toString("utf8", 0, end)), body: plain.subarray(end + 1) };
  } catch {
    return undefined;
  }
}

/** It is derived apart from the caller's hash, so that the stored hash does not reveal this key. */
function keyFrom(secret: string, nonce: Uint8Array): Buffer {
  return createHmac("sha256", nonce).update("writegate seal\n").update(secret).digest();
}

/** Whether the answer to a write to this resource may hold a credential. */
export function mayHoldCredential(plain: Uint8Array, resource: string, { secrets }: Route): boolean {
  if (issuesCredentials(resource)) return true;
  const text = latin1Of(plain);
  const echoesPath = secrets.paths.length > 0 && maskCredentials(resource, secrets) !== resource;
  return (
    holdsCredential(text) || echoesPath || secrets.names.some((name) => text.toLowerCase().includes(name))
  );
}

/** The JSON that stands in for the answer of a write that was only found to be applied. */
export function standInFor({ id }: Applied): string {
  return `{"id":${id ?? null},"replayed":true}`;
}
