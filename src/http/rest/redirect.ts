import type { Outcome } from "../../engine/outcome.ts";
import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { normalizeResource } from "../../key/resource.ts";
import { wordsOf } from "../../util/words.ts";
import { subjectOfLogin } from "./recognize.ts";
import { verbOf } from "./verbs.ts";

// A 302 usually follows a write that was applied. But servers also use it to reject a request, as when a session has
// expired.

export interface Redirect {
  /** `from` is the request's path and query, and `to` is the path and query in the answer's Location. */
  readonly from: string;
  readonly to: string;
  /** True if the request came over http, and the Location has https. */
  readonly toHttps: boolean;
  /** Whether the request makes a payment or sends something, such as a message. */
  pays(): boolean;
}

/** Matches actions, such as signing up, after which a redirect to the login page means that the write succeeded. */
const ENDS_AT_LOGIN =
  /\b(sign ?(up|out|off)|log ?(out|off)|regist\w+|passwords?|reset|confirm\w*|verif\w+|activat\w+|invit\w+|unlock|install|setup)\b/;
/**
 * Matches a query parameter that may point to a new record, such as `next=/orders/41` or `order=41`. The values 0 and 1
 * do not match, because they are usually flags.
 */
const LEADS_ON = /=.*(\/|[2-9]|\d\d)/;
const OF_ACCOUNTS = /^(users?|accounts?|members?|sessions?|me|profile|join)( (new|create|delete|destroy))?$/;

/**
 * Returns the outcome of a write that was answered with a 302 or 303. It is normally `applied`, but a redirect can also
 * be a rejection, such as one to a login page.
 */
export function outcomeOfRedirect(status: number, redirect: Redirect): Outcome {
  const { from, to } = redirect;
  // Some redirects, such as a 302 to `/login`, probably mean a rejection but do not prove it. The write is then guessed
  // to be not applied. A payment or message stays unknown instead, because a wrong guess would let a retry send it
  // twice.
  const guess = (): Outcome => (redirect.pays() ? "unknown" : "not-applied");
  const isSingleSignOn = startsSingleSignOn(to);
  if (!(isLoginPage(to) || isSingleSignOn) || isLoginPage(from))
    return status === 302 && respells(redirect) ? guess() : "applied";

  const query = to.split(/[?&]/).slice(1).map(decodeSegment);
  // A redirect from `POST /orders` to `/login?next=/orders` asks for the request again after a login, so the write was
  // not applied.
  if (query.some((pair) => endsWithPath(pair, from))) return "not-applied";
  if (status !== 302 || endsAtLogin(from)) return "applied";
  // A redirect to `/login?next=/orders/41` looks like a rejection. But it may mean "order 41 was created; log in to see
  // it". So the outcome is unknown if the query may point to a new record.
  return !isSingleSignOn && query.some((pair) => LEADS_ON.test(pair)) ? "unknown" : guess();
}

/**
 * Recognises the start of OAuth, OpenID Connect, SAML or WS-Federation by the query, because the path can be anything.
 */
function startsSingleSignOn(target: string): boolean {
  const query = new URLSearchParams(target.slice(pathOf(target).length));
  const isOauth = query.has("client_id") && (query.has("response_type") || query.has("request_uri"));
  return isOauth || query.has("SAMLRequest") || query.get("wa") === "wsignin1.0";
}

/**
 * Returns true for a login page. A path such as `/3ds/authenticate` is not one: it is the next step of an existing
 * payment.
 */
function isLoginPage(target: string): boolean {
  const verb = verbOf(target);
  const subject = subjectOfLogin(verb);
  if (subject === "session") return verb.words.join() === "new";
  return subject === "login" && !verb.words.some((word) => word.startsWith("authenticat"));
}

function endsWithPath(text: string, target: string): boolean {
  const path = `/${segmentsOf(target).map(decodeSegment).join("/")}`;
  return path !== "/" && text.split("?")[0].replace(/\/$/, "").endsWith(path);
}

function endsAtLogin(target: string): boolean {
  const names = segmentsOf(target)
    .filter((segment) => !/\d/.test(segment))
    .map((segment) => wordsOf(segment).join(" "));
  return (
    names.some((name) => ENDS_AT_LOGIN.test(name)) ||
    [1, 2].some((last) => OF_ACCOUNTS.test(names.slice(-last).join(" ")))
  );
}

/**
 * Returns true if the redirect only corrects the URL's scheme, slashes or letter case, as from `/orders` to `/orders/`.
 * That suggests that the server did not run the write.
 */
function respells({ from, to, toHttps }: Redirect): boolean {
  const [before, after] = [from, to].map(normalizeResource);
  // A redirect to the same path and query counts only if it switches from HTTP to HTTPS. Without that switch, the
  // server has probably handled a form and is sending the browser back to the form's page.
  if (before === after) return toHttps;
  return [tidy(before), tidy(before).toLowerCase()].includes(tidy(after));
}

function tidy(target: string): string {
  return target.replace(/^[^?]*/, (path) => path.split("/").filter(Boolean).join("/"));
}
