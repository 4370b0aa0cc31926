import type { Field } from "../../flow/content.ts";
import type { Rule } from "../../journal/line.ts";
import { wordsOf } from "../../util/words.ts";
import { isPayment, isPrice } from "./payment.ts";
import type { Verb } from "./verbs.ts";

// This file recognises POSTs that are not writes, such as searches, logins and git requests. They are normally sent
// unguarded, so a real write that is mistaken for one can be made twice. Each rule is therefore narrow.

const GIT = /^application\/x-git-(upload-pack|receive-pack|upload-archive)-request$/;
const GIT_LFS = "application/vnd.git-lfs+json";

// The next three patterns are matched against lower-case words joined by single spaces.
const LOGS_IN = /\b(log ?[io]n|sign ?[io]n|authenticate|authentication)\b/;
const NAMES_SESSION = /\b(sessions?|tokens?|auth|oauth2?|jwt)\b/;
const MAKES_RECORD =
  /\b(sign ?up|regist\w+|keys?|reset|change|invit\w+|forgot|link|history|events?|attempts?)\b/;
/**
 * Words that can end the path of a login or session request, as in `/token/refresh`. They prove nothing by themselves,
 * so the previous segment (`token`) decides whether the request is about a session.
 */
const STEPS = ["refresh", "renew", "verify", "create", "new", "obtain", "exchange", "local"];

const CSRF_TOKEN =
  /^(_?(csrf|xsrf)([_-]?token)?|csrfmiddlewaretoken|authenticity_token|_token|_wpnonce|__requestverificationtoken)$/i;

/** A JSON member that a client may set anew for each attempt, such as `sent_at`, with its value. */
const TIMESTAMP =
  /"(\w{0,30}(?:_at|[a-z]At|[Tt]imestamp|[Nn]once)|(?:client|request|sent|send)_?[Tt]ime|time|ts)"\s{0,9}:\s{0,9}(?:"[^"\\]{1,64}"|[\d.]+)/g;

export function firstTimestampIn(json: string): string | undefined {
  return json.matchAll(TIMESTAMP).next().value?.[1];
}

export function withoutTimestamps(json: string): string {
  return json.replace(TIMESTAMP, '"$1"');
}

export function isCsrfToken(name: string): boolean {
  return CSRF_TOKEN.test(name);
}

/**
 * Returns the built-in rule that a POST's path and media type suggest: `git`, `read` (only reads) or `query` (probably
 * only reads). Returns undefined for an ordinary write. The result is provisional: if the body later shows a payment,
 * `unlessItPays` picks a stricter rule.
 */
export function ruleOfHead(verb: Verb, mediaType: string): Rule | undefined {
  if (GIT.test(mediaType) || (mediaType === GIT_LFS && verb.words.join() === "batch")) return "git";
  return verb.readRule;
}

/**
 * Guards a POST one step more strictly than its path suggests, if its fields involve money. The steps are `read` (not
 * guarded), `query` (only evident retries are stopped) and undefined (an ordinary write).
 */
export function unlessItPays(rule: Rule | undefined, fields: readonly Field[]): Rule | undefined {
  // A request that looks like a read but has a payment field may charge money, as a paid search does. Its rule changes
  // from `read` to `query`, under which the gateway stops evident retries.
  if (rule === "read") return fields.some(isPayment) ? "query" : rule;
  // A request that looks like a query is an ordinary write if it includes a payment or a price. For example, `POST
  // /list` may put an item up for sale.
  return rule === "query" && fields.some((field) => isPayment(field) || isPrice(field)) ? undefined : rule;
}

/** Returns `login` for a path such as `/login` or `/sign-in`, and `session` for one such as `/sessions` or `/token`. */
export function subjectOfLogin({ stem, words }: Verb): "login" | "session" | undefined {
  const last = words.join(" ");
  const before = wordsOf(stem.at(-1) ?? "").join(" ");
  if (MAKES_RECORD.test(last) || MAKES_RECORD.test(before)) return undefined;
  // `login` may also be the segment before the last, as in Vault's `/login/alice`.
  if (LOGS_IN.test(last) || before === "login") return "login";
  return NAMES_SESSION.test(last) || (STEPS.includes(last) && NAMES_SESSION.test(before))
    ? "session"
    : undefined;
}
