import type { BasicSettings, KeySettings } from "../../config/route.ts";
import { byIdAlone, type Route } from "../../config/route.ts";
import type { Content, Inspection } from "../../flow/content.ts";
import { argumentsOf, factsOfPayload, orProblem } from "../../flow/content.ts";
import { keyOf, resourceOf } from "../../flow/payload.ts";
import { ProblemError, type Reason } from "../../flow/problem.ts";
import type { Rule } from "../../journal/line.ts";
import { membersOf } from "../../json/text.ts";
import type { Fingerprint } from "../../key/content-key.ts";
import { pathOf } from "../../key/path.ts";
import { SecretSearch } from "../../secrets/search.ts";
import { asBuffer } from "../../util/bytes.ts";
import { memoize } from "../../util/memoize.ts";
import type { Request } from "../channel.ts";
import { knowsCodings, plainBody } from "../message/codings.ts";
import { keyOfRequest, mediaTypeOf } from "../message/payload.ts";
import { requestIdOf } from "../message/request-id.ts";
import { allFieldsIn, firstFieldsIn, MAX_SEARCHED_BYTES, pairsIn } from "./fields.ts";
import { type Form, formIn, MULTIPART, URL_ENCODED } from "./form.ts";
import { isLogin } from "./login.ts";
import { isCsrfToken, ruleOfHead, subjectOfLogin, unlessItPays } from "./recognize.ts";
import { mayBeName } from "./undo.ts";
import { type Verb, verbOf } from "./verbs.ts";

const GRANT_TYPE = Buffer.from("grant_type");

export interface RestInspection extends Inspection {
  readonly rule: Rule | undefined;
  /** The body's media type, or an empty string if the body cannot be decompressed or is too large to parse. */
  readonly type: string;
  /** True if the body is a form that the route compares by its fields (`forms: fields`) instead of by its bytes. */
  readonly byFields: boolean;
}

interface Shape extends Pick<RestInspection, "type" | "byFields"> {
  readonly raw: Uint8Array;
  /** The body, decompressed as its Content-Encoding header says. Undefined if it cannot be decompressed. */
  readonly plain: Uint8Array | undefined;
  readonly mayLogIn: boolean;
}

/** Inspects the body of a plain HTTP request. The result is a promise only if a form has to be parsed. */
export function inspectRest(request: Request, raw: Uint8Array): RestInspection | Promise<RestInspection> {
  const plain = readable(request, raw);
  const type = plain ? mediaTypeOf(request) : "";
  const mayLogIn = plain !== undefined && mayExchangeCredentials(request, plain);
  const isForm = type === URL_ENCODED || type === MULTIPART;
  const byFields = isForm && request.route.forms === "fields";
  const shape = { raw, plain, type, mayLogIn, byFields };
  if (!plain || !(byFields || (isForm && mayLogIn))) return inspectAs(request, shape, undefined);
  const contentType = request.headers.first("content-type") ?? "";
  return formIn(plain, type, contentType).then((form) => inspectAs(request, shape, form));
}

function inspectAs(request: Request, shape: Shape, form: Form | undefined): RestInspection {
  const { headers, target } = request;
  const { raw, plain, type, byFields } = shape;
  const body = plain ?? raw;
  const rule = ruleOf(request, shape, form);
  const route = routeUnder(rule, request.route);

  const content = orProblem((): Content | undefined => {
    const payload = byFields && form ? Buffer.from(form.json) : body;
    const requestId = requestIdOf(route, headers, payload);
    if (rule !== undefined && rule !== "query" && requestId === undefined) return undefined;
    const search = new SecretSearch(payload, route.secrets);
    const print = plain ? keyOfPlain(request, route, plain, search) : keyOfBytes(request, raw);
    const { probeParams, digest, holdsSecret } = factsOfPayload(route, target, payload, search);
    return {
      print,
      form: byFields && form?.lossless ? keyOfForm(request, form) : undefined,
      requestId,
      fields: () => firstFieldsIn(body, type, form).filter(mayBeName),
      probeParams,
      digest,
      holdsSecret: holdsSecret || plain === undefined,
    };
  });
  // A login's body is not shown, because its password must not reach the journal.
  const shown = rule === "credentials" ? undefined : argumentsOf(route, body);
  return { size: body.length, arguments: shown, content, rule, type, byFields };
}

export function unparsedRest(found: Inspection, request: Request): RestInspection {
  return { ...found, rule: headRuleOf(request), type: "", byFields: false };
}

export function headRuleOf(request: Request): Rule | undefined {
  return request.verb && request.route.recognize ? ruleOfHead(request.verb, mediaTypeOf(request)) : undefined;
}

const isAboutLogin = memoize((path) => subjectOfLogin(verbOf(path)) !== undefined);

/** Returns true if the request may be a login. This cheap test keeps ordinary writes from being parsed a second time. */
function mayExchangeCredentials({ verb, route, target }: Request, body: Uint8Array): boolean {
  if (verb === undefined || !route.recognize || body.length > MAX_SEARCHED_BYTES) return false;
  return isAboutLogin(pathOf(target)) || asBuffer(body).includes(GRANT_TYPE) || target.includes("grant_type");
}

/**
 * Returns which kind of POST this is, if it is not an ordinary write: a read, a `query` that may read or write, a login
 * (`credentials`) or a git operation. Returns undefined for an ordinary write.
 */
function ruleOf(
  request: Request,
  { plain, type, mayLogIn }: Shape,
  form: Form | undefined,
): Rule | undefined {
  const byHead = headRuleOf(request);
  if (byHead === "git" || (byHead === undefined && !mayLogIn)) return byHead;
  const { verb, target, headers } = request;
  const inBody = plain && allFieldsIn(plain, type, form);
  const fields = [...(inBody ?? []), ...pairsIn(target.slice(pathOf(target).length))];
  const scheme = headers.get("authorization")?.split(" ", 1)[0].toLowerCase();
  if (mayLogIn && inBody && isLogin(verb as Verb, fields, scheme)) return "credentials";
  return unlessItPays(byHead, fields);
}

export function routeUnder(rule: Rule | undefined, route: Route): Route {
  if (rule === undefined) return route;
  if (rule === "query") return { ...route, answeredWindow: route.queryAnsweredWindow };
  return {
    // Callers repeat reads, logins and git requests on purpose, so these are matched by request id only.
    ...byIdAlone(route),
    // Invalid JSON is forwarded, because an Elasticsearch search may send newline-delimited JSON as application/json.
    keyOptions: { ...route.keyOptions, invalidJson: "forward" },
  };
}

/** Returns the decompressed body, or undefined if the content key must be made from the raw bytes instead. */
function readable(request: Request, raw: Uint8Array): Uint8Array | undefined {
  if (!knowsCodings(request.headers)) return undefined;
  // A corrupt body throws a ProblemError, except under the `transparent` preset, where it gives undefined.
  return unlessTransparent("invalid_encoding", request.route, () => plainBody(request, raw));
}

function keyOfPlain(
  request: Request,
  route: KeySettings,
  plain: Uint8Array,
  search: SecretSearch,
): Fingerprint {
  const print = unlessTransparent("body_too_deep", route, () =>
    keyOfRequest(request, plain, route.keyOptions, search),
  );
  return print ?? keyOfBytes(request, plain);
}

/**
 * Runs `read`, which may refuse the body for the given `reason`, such as `body_too_deep`. Under the `transparent`
 * preset, that refusal is caught and undefined is returned. The body is then forwarded for the API to judge.
 */
function unlessTransparent<T>(reason: Reason, { preset }: BasicSettings, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (preset === "transparent" && error instanceof ProblemError && error.problem.reason === reason)
      return undefined;
    throw error;
  }
}

function keyOfBytes(request: Request, body: Uint8Array): Fingerprint {
  return keyOf(
    { operation: request.method, resource: resourceOf(request.target, request.route), body, contentType: "" },
    {},
  );
}

/** Returns the JSON by which a form is matched: its fields without the CSRF token, which may differ in a retry. */
export function matchedFieldsOf({ json }: Form): string {
  const members = membersOf(json).filter(([name]) => !isCsrfToken(name));
  return `{${members.map(([name, value]) => `${JSON.stringify(name)}:${value}`).join(",")}}`;
}

function keyOfForm(request: Request, form: Form): Fingerprint {
  const body = matchedFieldsOf(form);
  return keyOf(
    { operation: request.method, resource: resourceOf(request.target, request.route), body },
    request.route.keyOptions,
  );
}
