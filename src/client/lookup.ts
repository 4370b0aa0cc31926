import { KEY_SYNTAX } from "../key/content-key.ts";
import { contentKey, type KeyOptions } from "../key/index.ts";
import { type ParsedAnswer, readAnswer, textOf } from "./answer.ts";
import { type Description, fixRequest, type GatewayAccess, headersFor } from "./request.ts";

export interface LookupInit extends Description {
  /** The route's options that affect the content key, such as `ignore`, if it has any. */
  readonly keyOptions?: KeyOptions;
}

export type LookupResult = { readonly contentKey: string } & (
  | { readonly outcome: "applied"; readonly id: string | undefined; readonly requestId: string | undefined }
  | { readonly outcome: "unknown"; readonly inProgress: boolean; readonly requestId: string | undefined }
  /** The gateway has no record of this write from this caller. */
  | { readonly outcome: "not-found" }
  /** The lookup itself failed, so the write may or may not exist. */
  | { readonly outcome: "unanswered"; readonly response?: Response; readonly error?: unknown }
);

export async function lookup(
  gateway: GatewayAccess,
  keyOrPath: string,
  { keyOptions, ...init }: LookupInit,
): Promise<LookupResult> {
  const key = KEY_SYNTAX.test(keyOrPath) ? keyOrPath : await keyOf(gateway, keyOrPath, init, keyOptions);
  const url = new URL(`/.well-known/writegate/writes/${key}`, gateway.baseUrl);
  // The lookup sends all of the write's headers, because any of them may identify the caller or the tenant.
  const request = { ...init, method: "GET", headers: headersFor(gateway, init), body: undefined };
  try {
    return resultOf(await readAnswer(await gateway.fetch(url.href, request)), key);
  } catch (error) {
    return { outcome: "unanswered", contentKey: key, error };
  }
}

async function keyOf(
  gateway: GatewayAccess,
  path: string,
  init: Description,
  options?: KeyOptions,
): Promise<string> {
  const { url, method, headers, body } = await fixRequest(gateway, path, init);
  const contentType = headers.get("content-type") ?? "";
  return contentKey({ operation: method, resource: url.pathname + url.search, body, contentType }, options);
}

function resultOf({ response, members, id, reason }: ParsedAnswer, contentKey: string): LookupResult {
  if (reason === "write_not_found") return { outcome: "not-found", contentKey };
  // The answer must also repeat the content key. If no gateway stands in front of the API, the API itself gets this
  // lookup, and it may answer any path with a 200.
  if (response.status === 200 && members.content_key === contentKey) {
    const facts = { contentKey, requestId: textOf(members.request_id) };
    if (members.outcome === "applied") return { outcome: "applied", id, ...facts };
    if (members.outcome === "unknown")
      return { outcome: "unknown", inProgress: members.in_progress === true, ...facts };
  }
  return { outcome: "unanswered", contentKey, response };
}
