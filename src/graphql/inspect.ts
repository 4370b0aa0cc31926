import type { Content, Inspection } from "../flow/content.ts";
import { argumentsOf, factsOfPayload, orProblem } from "../flow/content.ts";
import { batchIn, bounded, jsonIn, keyOf, resourceOf, textOf } from "../flow/payload.ts";
import type { Request } from "../http/channel.ts";
import { plainBody } from "../http/message/codings.ts";
import { keyOfRequest, mediaTypeOf } from "../http/message/payload.ts";
import { requestIdOf } from "../http/message/request-id.ts";
import { formIn, MULTIPART, URL_ENCODED } from "../http/rest/form.ts";
import { JsonDocument } from "../json/document.ts";
import { isList, objectOf, stringIn } from "../json/text.ts";
import type { Fingerprint } from "../key/content-key.ts";
import { isJson } from "../key/media-type.ts";
import { pathOf } from "../key/path.ts";
import { hasSecretMember } from "../secrets/mask.ts";
import { MAX_PARSED_LENGTH, mayHoldMutation, type Selected, select } from "./document.ts";
import { type GraphqlParams, parametersIn } from "./request.ts";

/** Says how to guard a request that is a mutation or may be one. */
export interface Kind {
  /** The name that operators see: the mutation's root fields, if the request shows them. */
  readonly name: string;
  /**
   * How a retry is recognised. With `id`, only the request id is compared. A request that may be a query uses `id`,
   * because matching by content would answer a repeated query with a stale replay.
   */
  readonly matchedBy: "content" | "id";
  /**
   * True if the gateway cannot tell whether the request is a mutation, as with a persisted query whose hash it has
   * never seen. Such a request is guarded only if it has a request id.
   */
  readonly doubtful?: boolean;
  /**
   * True if the mutation's text has arguments, as in `pay(amount: 5)`. Its body then does not count as empty, even if
   * it has no variables.
   */
  readonly hasArguments?: boolean;
}

export interface GraphqlInspection extends Inspection {
  /** How to guard the request. Absent if the request only reads. */
  readonly kind?: Kind;
  readonly batchLength?: number;
  /**
   * Set for a persisted query. `subject` is its hash and operation name, under which the gateway remembers whether it
   * is a mutation. `hasText` is true if the request includes the query's text as well as its hash.
   */
  readonly persisted?: { readonly subject: readonly string[]; readonly hasText: boolean };
}

interface Candidate extends Pick<GraphqlInspection, "kind" | "persisted"> {
  /** The variables as JSON text. The JSON pointers in the route's settings are resolved against them. */
  readonly variables?: string;
  /** Computes the content key. If this is absent, the whole body is keyed, as on a plain HTTP route. */
  readonly key?: () => Fingerprint;
}

const UNREAD = "(unread)";
const OPAQUE: Kind = { name: UNREAD, matchedBy: "id", doubtful: true };

export async function inspectGraphql(request: Request, raw: Uint8Array): Promise<GraphqlInspection> {
  const { route, headers, target } = request;
  const body = plainBody(request, raw);
  const json = jsonIn(body, request.route, isJson(mediaTypeOf(request)));
  const batch = json !== undefined && isList(json) ? batchIn(json).map(parametersIn) : undefined;
  const { kind, persisted, variables, key } = batch ? readBatch(batch) : await read(request, body, json);
  const size = body.length;
  if (kind === undefined) return { size, persisted };

  const content = orProblem((): Content | undefined => {
    const payload = variables === undefined ? body : Buffer.from(variables);
    const requestId = requestIdOf(route, headers, payload);
    if (kind.doubtful && !persisted && requestId === undefined) return undefined;
    const print = key?.() ?? keyOfRequest(request, body, { nulls: "keep", invalidJson: "forward" });
    const facts = factsOfPayload(route, target, payload);
    // `facts` covers only the variables, but a secret may also be written inline, as in `login(password: "x")`.
    const holdsSecret = facts.holdsSecret || hasSecretMember(textOf(body), route.secrets);
    return { print, requestId, ...facts, holdsSecret };
  });
  return { size, arguments: argumentsOf(route, body), content, kind, persisted, batchLength: batch?.length };
}

/** Treats a body that is too large to parse as a mutation, because only an upload or an import is that large. */
export function unparsedGraphql(found: Inspection): GraphqlInspection {
  return { ...found, kind: { name: UNREAD, matchedBy: "content" } };
}

async function read(request: Request, body: Uint8Array, json: string | undefined): Promise<Candidate> {
  const { target } = request;
  const inUrl = new URLSearchParams(target.slice(pathOf(target).length));
  const parameters = json === undefined ? parametersOfText(request, body, inUrl) : parametersIn(json);
  // Servers differ on whether the URL or the body wins. So the body is trusted only if the URL has no `query`, and does
  // not name a different operation.
  const named = inUrl.get("operationName") ?? parameters?.operationName;
  if (parameters !== undefined && !inUrl.has("query") && named === parameters.operationName)
    return readOne(request, parameters);
  const upload = inUrl.has("query") ? undefined : await operationsOfUpload(request, body);
  if (upload) return readBatch(upload);
  const inForm =
    mediaTypeOf(request) === URL_ENCODED ? new URLSearchParams(textOf(body)).get("query") : undefined;
  return unread([inUrl.getAll("query").join("\n"), parameters?.query ?? inForm ?? textOf(body)]);
}

/** Reads a GraphQL multipart upload, whose field `operations` holds one request or a batch. */
async function operationsOfUpload(request: Request, body: Uint8Array): Promise<GraphqlParams[] | undefined> {
  if (mediaTypeOf(request) !== MULTIPART) return undefined;
  const form = await formIn(body, MULTIPART, request.headers.all("content-type")[0]);
  const json = stringIn(objectOf(form?.json).get("operations"));
  if (json === undefined || new JsonDocument(json).value === undefined) return undefined;
  return (isList(json) ? batchIn(json) : [json]).map(parametersIn);
}

function parametersOfText(
  request: Request,
  body: Uint8Array,
  inUrl: URLSearchParams,
): GraphqlParams | undefined {
  if (mediaTypeOf(request) !== "application/graphql") return undefined;
  return {
    query: textOf(body),
    operationName: inUrl.get("operationName") ?? undefined,
    variables: "{}",
    hash: undefined,
  };
}

function readOne(request: Request, parameters: GraphqlParams): Candidate {
  const { query, operationName = "", variables, hash } = parameters;
  const selected = selectedBy(parameters);
  const persisted =
    hash === undefined
      ? undefined
      : { subject: [hash, bounded(operationName)], hasText: query !== undefined };
  if (selected === "read") return { persisted };
  const mutation = selected === "unreadable" ? undefined : selected;
  const keyUnder = (tokens: readonly string[]) => (): Fingerprint =>
    keyOfMutation(request, tokens, variables);
  const kind: Kind | undefined = mutation && {
    name: nameOf(mutation.fields),
    matchedBy: "content",
    hasArguments: mutation.hasArguments,
  };

  // A persisted query is keyed by its hash and not by its text, because a retry may send only the hash.
  if (hash !== undefined) {
    const unparsed = { ...unread([query ?? ""]).kind, name: `(persisted ${hash.slice(0, 12)})` };
    return {
      kind: kind ?? unparsed,
      persisted,
      variables,
      key: keyUnder(["persisted", hash, operationName]),
    };
  }
  return mutation ? { kind, variables, key: keyUnder(mutation.tokens) } : unread([query ?? ""]);
}

/** Classifies a batch of GraphQL requests. If any of them is a mutation, the whole batch is guarded as one write. */
function readBatch(batch: readonly GraphqlParams[]): Candidate {
  const texts = batch.map(({ query = "" }) => query);
  const tooLong = texts.reduce((sum, { length }) => sum + length, 0) > MAX_PARSED_LENGTH;
  const all = tooLong ? ["unreadable" as const] : batch.map(selectedBy);
  if (all.every((selected) => selected === "read")) return {};
  const fields = new Set(all.flatMap((selected) => (typeof selected === "string" ? [] : selected.fields)));
  if (fields.size > 0) return { kind: { name: nameOf([...fields]), matchedBy: "content" } };
  return { kind: { ...unread(tooLong ? [texts.join("\n")] : texts).kind, name: "(batch)" } };
}

function nameOf(fields: readonly string[]): string {
  return bounded(fields.join(",")) || UNREAD;
}

function selectedBy({ query, operationName }: GraphqlParams): Selected {
  return query === undefined ? "unreadable" : select(query, operationName);
}

/**
 * Decides how to guard a request whose operation could not be determined, such as one whose document does not parse.
 * `texts` are the parts of the request that may contain GraphQL.
 */
function unread(texts: readonly string[]): { kind: Kind } {
  // A request that shows no sign of a mutation is `OPAQUE`: it is guarded only if it has a request id.
  return { kind: texts.some(mayHoldMutation) ? { name: UNREAD, matchedBy: "content" } : OPAQUE };
}

/** Returns a mutation's content key, which covers its text (`tokens`), the URL and the variables. */
function keyOfMutation(request: Request, tokens: readonly string[], variables: string): Fingerprint {
  const { keyOptions } = request.route;
  const document = keyOf(
    { operation: "DOCUMENT", resource: "/", body: tokens },
    { unicode: keyOptions.unicode },
  );
  return keyOf(
    {
      operation: `MUTATION ${document.key}`,
      resource: resourceOf(request.target, request.route),
      // The variables stand in for the body, so that options such as `ignore` apply to them.
      body: variables,
    },
    keyOptions,
  );
}
