import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { normalizeResource } from "../../key/resource.ts";
import { wordsOf } from "../../util/words.ts";
import { subjectOfLogin } from "./recognize.ts";
import { verbOf } from "./verbs.ts";

// A 302 usually follows a write that was done. But servers also use it to turn a request away.

export interface Redirect {
  /** The request's path and query, and those of the Location. */
  readonly from: string;
  readonly to: string;
  /** The request came over http, and the Location has https. */
  readonly toHttps: boolean;
}

/** After these, a site sends its user to log in because the write was done. */
const ENDS_AT_LOGIN =
  /\b(sign ?(up|out|off)|log ?(out|off)|regist\w+|passwords?|reset|confirm\w*|verif\w+|activat\w+|invit\w+|unlock|install|setup)\b/;
const OF_ACCOUNTS = /^(users?|accounts?|members?|sessions?|me|profile|join)( (new|create|delete|destroy))?$/;

export function turnsAway(status: number, redirect: Redirect): boolean {
  const { from, to } = redirect;
  if ((isLogin(to) || startsSingleSignOn(to)) && !isLogin(from)) {
    // `/login?next=/orders` is to bring the caller back, so the request is still to be made.
    const comesBack = to
      .split(/[?&]/)
      .slice(1)
      .some((pair) => endsWithPath(decodeSegment(pair), from));
    return comesBack || (status === 302 && !endsAtLogin(from));
  }
  return status === 302 && respells(redirect);
}

/** OAuth and OpenID Connect, SAML and WS-Federation each name their request in the query, on whatever path. */
function startsSingleSignOn(target: string): boolean {
  const query = new URLSearchParams(target.slice(pathOf(target).length));
  const isOauth = query.has("client_id") && (query.has("response_type") || query.has("request_uri"));
  return isOauth || query.has("SAMLRequest") || query.get("wa") === "wsignin1.0";
}

function isLogin(target: string): boolean {
  const verb = verbOf(target);
  const subject = subjectOfLogin(verb);
  return subject === "login" || (subject === "session" && verb.words.join() === "new");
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

/** A redirect to the very same URL is how a form shows its result, so that is no respelling. */
function respells({ from, to, toHttps }: Redirect): boolean {
  const [before, after] = [from, to].map(normalizeResource);
  if (before === after) return toHttps;
  return [tidy(before), tidy(before).toLowerCase()].includes(tidy(after));
}

function tidy(target: string): string {
  return target.replace(/^[^?]*/, (path) => path.split("/").filter(Boolean).join("/"));
}
