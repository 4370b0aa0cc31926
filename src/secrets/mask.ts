import { decodeSegment, pathOf } from "../key/path.ts";
import { memoize } from "../util/memoize.ts";
import { isToken, namesSecret } from "./shapes.ts";

// This file masks credentials in the text that the gateway stores and logs.

export const MASK = "***";

/** The `secrets` setting, which lists the credentials that the gateway cannot recognise by itself. */
export interface Secrets {
  /** The names of secret query parameters, headers and JSON members, in lower case. */
  readonly names: readonly string[];
  /**
   * Path patterns, split into segments. Both `:name` and `*` match any one segment, but only `:name` marks it as
   * secret.
   */
  readonly paths: readonly (readonly string[])[];
}

const PARAMETER = /(?<=^|[?&#])([^=?&#]{1,128})=([^&#]+)/g;
const INNER_NAME = /[?&#;]([^=?&#;]{1,128})=/g;
const PATH_PARAMETER = /(?<=;)([^=;/]*)=([^;/]+)/g;
const STRING_MEMBER = /"([\w.-]{1,64})"(\s{0,9}:\s{0,9})"[^"\\]*(?:\\.[^"\\]*){0,999}"/g;
/**
 * Matches the names of secret JSON members. It is narrower than the rule for query parameters, because `key`, `code`
 * and `session` are ordinary names in a body.
 */
const SECRET_MEMBER =
  /(token|secret|password|passwd|passphrase|credentials?|assertion|authorization|jwt|(api|access|private|secret)[_-]?key)$/i;

/** Returns a path and query with their credentials masked, so that they can be stored and logged. */
export function maskCredentials(resource: string, secrets: Secrets): string {
  const path = pathOf(resource);
  const masked = maskSegments(
    path.includes(";") ? path.replace(PATH_PARAMETER, masker(secrets)) : path,
    secrets,
  );
  return path === resource ? masked : `${masked}?${maskParameters(resource.slice(path.length + 1), secrets)}`;
}

/** Masks the values of secret parameters in a query string or a URL-encoded form. */
export function maskParameters(text: string, secrets: Secrets): string {
  return text.replace(PARAMETER, masker(secrets));
}

function masker(secrets: Secrets): (pair: string, name: string, value: string) => string {
  return (pair, name, value) => {
    const plain = decodeSegment(value);
    // A parameter's value may be a URL that has a secret parameter, as in `next=/login?token=abc`. The whole value is
    // then masked.
    const nested = [...plain.matchAll(INNER_NAME)].some(([, inner]) => isSecretName(inner, secrets));
    return isSecretName(decodeSegment(name), secrets) || nested || isToken(plain) ? `${name}=${MASK}` : pair;
  };
}

/** Masks the string values of those JSON members whose names mark them as credentials. */
export function maskMembers(json: string, secrets: Secrets): string {
  return json.replace(STRING_MEMBER, (member, name: string, colon: string) =>
    namesSecretMember(name, secrets) ? `"${name}"${colon}"${MASK}"` : member,
  );
}

/**
 * Matches a name that is followed by a value, in JSON, JSON inside a string, GraphQL, XML, or a URL-encoded or
 * multipart form. It finds the separator after the name and looks back from there, which is quicker than trying every
 * word.
 */
const ANY_MEMBER =
  /[:=>\n](?<=(?<![\w.%[\]-])([\w.%[\]-]{2,128})(?:\\{0,3}"\s{0,9}:(?!\s{0,9}null)|"\r\n|[:=>]))/g;
const looksSecret = memoize((name) => namesSecret(decodeSegment(name)));

/**
 * Whether a text has a member with a secret-looking name. If so, the journal disguises the write's content key, so that
 * nobody can find a short secret by hashing guesses until the key matches.
 */
export function hasSecretMember(text: string, { names }: Secrets): boolean {
  ANY_MEMBER.lastIndex = 0;
  // This search can afford to be broad. A false alarm masks nothing, and only hides the write's hashes in the journal.
  for (let found = ANY_MEMBER.exec(text); found; found = ANY_MEMBER.exec(text))
    if (looksSecret(found[1]) || (names.length > 0 && names.includes(found[1].toLowerCase()))) return true;
  return false;
}

export function namesSecretMember(name: string, { names }: Secrets): boolean {
  return names.includes(name.toLowerCase()) || SECRET_MEMBER.test(name);
}

function isSecretName(name: string, { names }: Secrets): boolean {
  return namesSecret(name) || names.includes(name.toLowerCase());
}

function maskSegments(path: string, { paths }: Secrets): string {
  if (paths.length === 0 && !path.includes("%") && !isToken(path)) return path;
  const segments = path.split("/").slice(1);
  const plain = segments.map(decodeSegment);
  const fitting = paths.filter((pattern) =>
    pattern.every((part, at) => part === plain[at] || part === "*" || part.startsWith(":")),
  );
  const isSecret = (at: number): boolean =>
    isToken(plain[at]) || fitting.some((pattern) => pattern[at]?.startsWith(":"));
  return segments.map((segment, at) => `/${isSecret(at) ? MASK : segment}`).join("");
}
