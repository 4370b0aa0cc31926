import type { Field } from "../../adapter/content.ts";
import type { Rule } from "../../journal/line.ts";
import { wordsOf } from "../../util/words.ts";
import { type Verb, verbOf } from "./verbs.ts";

// POSTs that are no writes. To take a write for one of them lets its duplicates through, so each rule is narrow.

const GIT = /^application\/x-git-(upload-pack|receive-pack|upload-archive)-request$/;
const GIT_LFS = "application/vnd.git-lfs+json";

// These four are tested on words with single spaces between them.
const LOGS_IN = /\b(log ?[io]n|sign ?[io]n|authenticate|authentication)\b/;
const NAMES_SESSION = /\b(sessions?|tokens?|auth|oauth2?|jwt)\b/;
const MAKES_RECORD =
  /\b(sign ?up|regist\w+|keys?|reset|change|invit\w+|forgot|link|history|events?|attempts?)\b/;
const SECRET =
  /\b(password|passwd|pwd|pass|passphrase|passcode|secret|token|refresh|assertion|jwt|otp|credentials?)$/;
/** In `/token/refresh`, the segment before this one says what it is about. */
const STEPS = ["refresh", "renew", "verify", "create", "new", "obtain", "exchange", "local"];

const OAUTH_GRANT = /^(password|implicit)$|token|credential|_code$|^urn:|^https?:/;
/** What describes an API key or an OAuth client that is being made. */
const LABELS = ["name", "client name", "token name", "label", "description", "note", "title", "scopes"];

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

/** What can be told without the body. */
export function ruleOfHead(verb: Verb, mediaType: string): Rule | undefined {
  if (GIT.test(mediaType) || (mediaType === GIT_LFS && verb.words.join() === "batch")) return "git";
  return verb.readRule;
}

/** For tools that know nothing of a POST but its path. */
export function isNoWriteByPath(target: string): boolean {
  const verb = verbOf(target);
  return (
    verb.readRule === "read" ||
    /^git (upload|receive) pack$/.test(verb.words.join(" ")) ||
    subjectOfLogin(verb) === "login"
  );
}

/** What the end of a path names, if that is logging in, or a session or a token. */
export function subjectOfLogin({ stem, words }: Verb): "login" | "session" | undefined {
  const last = words.join(" ");
  const before = wordsOf(stem.at(-1) ?? "").join(" ");
  if (MAKES_RECORD.test(last) || MAKES_RECORD.test(before)) return undefined;
  // Vault has `/login/alice`.
  if (LOGS_IN.test(last) || before === "login") return "login";
  return NAMES_SESSION.test(last) || (STEPS.includes(last) && NAMES_SESSION.test(before))
    ? "session"
    : undefined;
}

/** `fields` are those of the body and the query. `scheme` is that of the Authorization header, in lower case. */
export function exchangesCredentials(
  verb: Verb,
  fields: readonly Field[],
  scheme: string | undefined,
): boolean {
  const subject = subjectOfLogin(verb);
  const given = fields.filter(({ name, value }) => value !== "" && !isCsrfToken(name));
  const names = given.map(({ name }) => wordsOf(name).join(" "));
  // CouchDB's `/_session` takes the user's `name` beside a password. A token, or one of many sessions, is given a name.
  const namesUser = /^(session|auth)$/.test(verb.words.join(" ")) && names.includes("password");
  const labelled = names.some((name) => LABELS.includes(name) && !(namesUser && name === "name"));

  const grant = given.find(({ name }) => name === "grant_type")?.value;
  if (grant !== undefined && (subject !== undefined || (OAUTH_GRANT.test(grant) && !labelled))) return true;
  if (subject === undefined || (subject === "session" && labelled)) return false;
  if (names.some((name) => SECRET.test(name))) return true;
  // The secret is in a header or a cookie. But an empty POST to /sessions or /tokens may well make a record.
  const isPlural = verb.words.at(-1)?.endsWith("s") === true;
  if (subject === "login" ? scheme !== undefined : verb.words.includes("refresh")) return true;
  return scheme === "basic" && given.length === 0 && !isPlural;
}
