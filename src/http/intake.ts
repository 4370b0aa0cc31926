import { randomUUID } from "node:crypto";
import { locate, type Write } from "../core/write.ts";
import { type Fingerprint, fingerprint } from "../key/content-key.ts";
import { KeyError } from "../key/key-error.ts";
import type { Call } from "./call.ts";
import { type Identity, maskCredentials } from "./caller.ts";
import { type Clues, digestOf } from "./clues.ts";
import { codingsOf, decode } from "./codings.ts";
import { Refusal } from "./problems.ts";
import { tooLarge } from "./read-body.ts";
import { requestIdOf } from "./request-id.ts";

/** The body without its Content-Encoding. Throws a Refusal. */
export function plainBody({ fields, route }: Call, body: Uint8Array): Uint8Array {
  const plain = decode(body, codingsOf(fields), route.maxBody);
  if (plain === "too-large") throw new Refusal(tooLarge(route.maxBody, " once it is decompressed"));
  if (plain === "invalid") {
    const detail =
      "The body's Content-Encoding cannot be undone. Send it plain, or as valid gzip, deflate or br.";
    throw new Refusal({ reason: "invalid_encoding", detail });
  }
  return plain;
}

/** Turns a request into what the gate judges. Throws a Refusal. */
export function writeOf(call: Call, identity: Identity, plain: Uint8Array, clues: Clues | undefined): Write {
  const { fields, route } = call;
  const { key, resource, blank } = keyOf(call, plain);
  const requestId = requestIdOf(route, fields, plain);
  return locate({
    tenant: identity.tenant,
    caller: identity.caller,
    anonymous: identity.anonymous,
    operation: call.method,
    resource,
    shownResource: maskCredentials(resource),
    route: route.name,
    contentKey: key,
    blank,
    requestId: requestId ?? randomUUID(),
    minted: requestId === undefined,
    repeat: fields.tokens("write-repeat").includes("true"),
    clues: clues && digestOf(clues),
    policy: route,
  });
}

function keyOf({ method, target, fields, route }: Call, body: Uint8Array): Fingerprint {
  const [contentType = ""] = fields.all("content-type");
  try {
    return fingerprint({ operation: method, resource: target, body, contentType }, route.keyOptions);
  } catch (error) {
    if (!(error instanceof KeyError)) throw error;
    const fault = error.code === "invalid_json" ? "is not valid JSON" : "is too deep";
    throw new Refusal({
      reason: error.code,
      detail: `The body ${fault}: ${error.message}.`,
      offset: error.offset,
    });
  }
}
