import type { Field } from "../../flow/content.ts";
import { wordsOf } from "../../util/words.ts";
import { isPayment, namesTrade } from "./payment.ts";
import { isCsrfToken, subjectOfLogin } from "./recognize.ts";
import { looksLikeId, type Verb } from "./verbs.ts";

// A login is sent unguarded, so a write that is mistaken for one can be made twice. A POST therefore counts as a login
// only if all its fields are typical of logins. A single field that the lists below do not cover makes it a write.

const setOf = (words: string): ReadonlySet<string> => new Set(words.trim().split(/\s+/));

/**
 * A field is typical of logins if its name has at least one of these words, and all its other words are in this list or
 * in `QUALIFIERS`. The words cover login forms, OAuth 2 with its extensions, and captchas.
 */
const LOGIN_WORDS = setOf(`
  user username userid uname usr login log logon signin identifier identity email mail handle principal
  password passwd pwd pass passphrase passcode secret credential credentials pin otp totp mfa 2fa factor webauthn
  token jwt refresh assertion saml samlresponse relay relaystate session auth authentication
  grant client scope audience resource realm tenant domain org organization provider connection strategy
  verifier challenge state nonce role method methods device platform fingerprint
  remember rememberme persistent stay keep trust expires expiry expiration ttl duration lifetime
  next redirect return callback continue goto referer referrer origin destination execution
  captcha recaptcha hcaptcha turnstile utf8 commit submit testcookie viewstate viewstategenerator eventvalidation
  locale lang language timezone tz timestamp version utm`);

/**
 * Words that may accompany one of `LOGIN_WORDS` in a field's name, like `name` in `user_name` or `to` in `redirect_to`.
 * They are too common to suggest a login by themselves.
 */
const QUALIFIERS = setOf(`
  id name type key code url uri to me in is as or on use with for address number response result data attributes input form
  access api app secure signed logged subject actor requested one time two hint mode os agent path page
  g h j cf wp x button btn support source medium campaign seconds`);

/** Whole field names that are typical of logins too, although `LOGIN_WORDS` and `QUALIFIERS` do not cover them. */
const LOGIN_NAMES = setOf("code key type phone phone-number mobile tab-id auth-req-id data-type");
/** The fields in which CouchDB and etcd send the user's name at login. */
const USER_NAMES = setOf("name id account");

const USER = /\b(user ?(name|id)?|uname|usr|login|log|identifier|identity|e?mail|handle|client id)\b/;
const PASSWORD = /\b(password|passwd|pwd|pass|passphrase|client secret)$/;
const SECRET =
  /\b(password|passwd|pwd|pass|passphrase|passcode|secret( id)?|(id|access|refresh|auth|login) token|refresh|assertion|jwt|otp|credentials?)$/;
const OAUTH_GRANT = /^(password|implicit)$|token|credential|_code$|^urn:|^https?:/;

/**
 * Returns true if a POST is a login. `fields` are all fields of the body and the query, and `scheme` is the
 * Authorization header's scheme in lower case.
 */
export function isLogin(verb: Verb, fields: readonly Field[], scheme: string | undefined): boolean {
  const given = fields.filter(({ name, value }) => value !== "" && !isCsrfToken(name));
  const names = given.map(({ name }) => wordsOf(name).join(" "));
  const subject = subjectOfLogin(verb);
  const hasPassword = names.some((name) => PASSWORD.test(name));
  // A field such as `name` usually names a new record. It is taken for a user name only beside a password, on a login
  // path.
  const mayNameUser = hasPassword && (subject === "login" || /^(session|auth)$/.test(verb.words.join(" ")));
  const isUserName = (name: string): boolean => mayNameUser && USER_NAMES.has(name);
  if (given.some(isPayment) || !names.every((name) => belongsToLogin(name) || isUserName(name))) return false;

  const grant = given.find(({ name }) => name === "grant_type")?.value;
  if (grant !== undefined && OAUTH_GRANT.test(grant)) return true;
  if (subject === undefined) return false;

  // `/payments/41/authenticate` confirms a payment, so it is a write even if it asks for a password.
  const { stem } = verb;
  const tradeAt = stem.findIndex(namesTrade);
  if (tradeAt !== -1 && stem.slice(tradeAt + 1).some(looksLikeId)) return false;
  // In a path such as `/payments/authenticate`, a field named `token` or `nonce` probably stands for a card. The
  // request is then a write, and not a login.
  if (tradeAt !== -1 && names.some((name) => name === "token" || name === "nonce")) return false;
  if (hasPassword && names.some((name) => USER.test(name) || isUserName(name))) return true;

  // A code or token may approve an action instead of logging a user in. That is assumed if the path names a payment,
  // booking or message (`/payments/authenticate`), or one particular record (`/requests/7/authenticate`).
  if (tradeAt !== -1 || verb.words.some(namesTrade) || stem.slice(-2).some(looksLikeId)) return false;
  if (grant !== undefined || names.some((name) => SECRET.test(name))) return true;
  if (subject === "login") return scheme !== undefined || names.includes("token");
  if (verb.words.includes("refresh") || (verb.words.join() === "verify" && names.includes("token")))
    return true;
  // An empty POST with Basic credentials counts as a login. The exception is a path that ends in a plural, such as
  // /tokens, because a POST to a collection may create a record.
  return scheme === "basic" && given.length === 0 && verb.words.at(-1)?.endsWith("s") !== true;
}

function belongsToLogin(name: string): boolean {
  const words = name.split(" ");
  // A field such as `token_name` suggests that the request creates a named API key, which is a write and not a login.
  if (/^(token|client|session) name$/.test(name)) return false;
  return (
    LOGIN_NAMES.has(words.join("-")) ||
    (words.some((word) => LOGIN_WORDS.has(word)) &&
      words.every((word) => LOGIN_WORDS.has(word) || QUALIFIERS.has(word)))
  );
}
