import { wordsOf } from "../util/words.ts";

// This file recognises credentials by the shape of their names and values, because no fixed list of names is complete.

/**
 * How a header or a cookie identifies the caller: by a `name`, which can be guessed, or by a `secret`, which cannot.
 */
export type CredentialKind = "secret" | "name";

// The next three patterns are tested on a name's lower-case words, joined by single spaces.
const SECRET =
  /token|secret|passw|credential|session|authoriz|authentic|assertion|apikey|\b(o?auth|keys?|jwt|sid|pass|pwd|ticket|bearer|oidc|saml)\b/;
const NAME =
  /user|account|customer|member|principal|identity|impersonat|\b(e?mail|login|uid|subject|actor|consumer|behalf|run as|sudo|cert|certificate|client (id|dn))\b/;
/**
 * Matches the names of headers that must not be used to identify the caller. They describe the request and not its
 * sender, like Content-Type, or change from one attempt to the next, like a nonce or a trace id.
 */
const OF_THE_ATTEMPT =
  /^(sec|write|content|accept|if|mcp param) |^mcp session id$|user agent|idempot|dedup|csrf|xsrf|captcha|turnstile|(signature|hmac)(?! ((access |api )?key|user))|\b(dpop|sig|nonce|timestamp|trace|span|correlation|request (id|key|token)|referr?er)\b/;

/** Matches a JWT, a PEM private key, or an API key with a well-known prefix such as `sk_live_`. */
const TOKEN =
  /(?<![\w-])eyJ[\w-]{6,2048}\.[\w-]{0,8192}\.|PRIVATE KEY-|\b(?:[sr]k_(?:live|test)_|sk-|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|shp[a-z]{2}_|hv[sb]\.|ya29\.|AIza|(?:bot)?\d{5,16}:)[\w-]{16}/;
const SHORTEST_TOKEN = 11;
const WITH_SCHEME = /^(bearer|basic|token|apikey) +\S+$/i;

export function isToken(text: string): boolean {
  return text.length >= SHORTEST_TOKEN && TOKEN.test(text);
}

/**
 * Tells from a header's name which kind of credential it holds. Returns `never` for a header such as a trace id, which
 * must not identify the caller even if its value looks like a token. Returns undefined if the name suggests nothing.
 */
export function proofInName(name: string): CredentialKind | "never" | undefined {
  const words = wordsOf(name).join(" ");
  if (OF_THE_ATTEMPT.test(words)) return "never";
  if (SECRET.test(words)) return "secret";
  return NAME.test(words) ? "name" : undefined;
}

export function isCredentialValue(value: string): boolean {
  return value.length >= 12 && (WITH_SCHEME.test(value) || isToken(value));
}

const BALANCER_COOKIE =
  /^(AWS(ALB|ELB)|ARRAffinity|ApplicationGatewayAffinity|ASLBSA|GCI?LB$|BIGipServer|TS01|NSC_|SERVERID$|ROUTEID$|route$|INGRESSCOOKIE$|srv_id$|__cf|_cfuvid$|cf_clearance$|incap_ses_|visid_incap_|nlbi_|ak_bmsc$|bm_(sv|sz|mi)$|_abck$|datadome$)/i;
const VISITOR_COOKIE =
  /^(_ga($|_|t|c)|_gid$|_gcl_|__utm|__gads$|__gpi$|_fb[pc]$|_uet|_cl[cs]k$|_hj|__hs|hubspotutk$|_pk_|ajs_|amp_|mp_|ph_|_dd_s$|_ttp$|_pin_|_rdt_|_ym_|s_(cc|sq|vi|fid)$|AMCVS?_|Optanon|CookieConsent$|__stripe_|intercom-)|csrf|xsrf|antiforgery/i;
const SESSION_COOKIE = /sess|sid$|id$|logged|remember|^__(host|secure)-|^\.aspnet/i;
const OPAQUE_VALUE = /[\w%+/=-]{16}/;

/**
 * Classifies a cookie by how well it identifies the caller:
 * - `balancer`: set by a load balancer, and says nothing about the caller.
 * - `visitor`: used for analytics or against CSRF, and may change at any moment.
 * - `session`: looks like a credential.
 * - `other`: probably holds a preference.
 */
export function kindOfCookie(name: string, value: string): "balancer" | "visitor" | "session" | "other" {
  if (BALANCER_COOKIE.test(name)) return "balancer";
  if (VISITOR_COOKIE.test(name)) return "visitor";
  const words = wordsOf(name).join(" ");
  const named = SESSION_COOKIE.test(name) || SECRET.test(words) || NAME.test(words);
  return named || OPAQUE_VALUE.test(value) ? "session" : "other";
}

/** Returns the access key id from an Authorization header with an AWS signature of version 4 or 2. */
export function awsKeyIdIn(authorization: string): string | undefined {
  return /^aws(?:4-\S+ .*?Credential=([^/,\s]+)\/| +([^:\s]+):)/i.exec(authorization)?.slice(1).join("");
}

const SECRET_PARAMETER =
  /(key|signature)$|\b(sig|hmac|code|code verifier|otp|pin|passcode|passphrase|cv[cv]2?|ssn|card number)$|sess(ion)? ?id/;

/** Whether the name of a query parameter, or of a member of a body, suggests a secret. */
export function namesSecret(name: string): boolean {
  const words = wordsOf(name).join(" ");
  return SECRET.test(words) || SECRET_PARAMETER.test(words);
}

/** Matches the separator between a name and its value in JSON, JSON inside a string, a form or XML. */
const IS = String.raw`(?:\\{0,3}"\s{0,9}:\s{0,99}\[?\s{0,99}\\{0,3}"|[=>])`;
const CREDENTIAL_IN_TEXT = new RegExp(
  String.raw`(?:token|secret|passw|passphrase|credential|session|jwt|authorization|signature|(?:api|access|private|auth)[_-]?key|recovery[_-]?code)[\w-]{0,32}${IS}[^\s"\\<&]|(?:key|sig|sid)${IS}[\w+/=%.~-]{16}`,
  "i",
);

/** Whether the text of an answer, in any format, may hold a credential. */
export function holdsCredential(text: string): boolean {
  return CREDENTIAL_IN_TEXT.test(text) || isToken(text);
}

const SECRETS_PATH = /(keys?|tokens?|secrets?|credentials?|passwords?)(\/|\.|\?|$)/i;

/** Whether a path such as /api-keys suggests that its answers hold credentials, whatever their members are called. */
export function issuesCredentials(resource: string): boolean {
  return SECRETS_PATH.test(resource);
}
