import type { CallerSettings } from "../../config/route.ts";
import {
  awsKeyIdIn,
  type CredentialKind,
  isCredentialValue,
  kindOfCookie,
  proofInName,
} from "../../secrets/shapes.ts";
import { memoize } from "../../util/memoize.ts";
import type { HeaderList } from "../message/header-list.ts";
import { CREDENTIAL_HEADERS } from "../message/header-names.ts";

/** Everything in a request that looks like a credential or a session. In both lists, names and values alternate. */
export interface Credentials {
  /**
   * `usual` holds the request's `CREDENTIAL_HEADERS`, such as Authorization. If the request has none of those headers,
   * `usual` holds its cookies. `others` holds whatever else looks like a credential, such as a custom token header.
   */
  readonly usual: readonly string[];
  readonly others: readonly string[];
  /**
   * True if the request has an AWS signature. The signature changes with each attempt, so `usual` holds the access key
   * id in its place.
   */
  readonly signed: boolean;
  /** True if at least one of the values is a secret that nobody else could guess. */
  readonly secret: boolean;
}

export function credentialsIn(headers: HeaderList, route: CallerSettings): Credentials {
  const usual = present(headers, CREDENTIAL_HEADERS);
  const keyId = awsKeyIdIn(headers.get("authorization") ?? "");
  if (keyId !== undefined) usual.splice(usual.indexOf("authorization"), 2, "access key id", keyId);
  let secret = usual.length > (keyId === undefined ? 0 : 2);

  const names: string[] = [];
  headers.forEach((name, value) => {
    const proof = route.secrets.names.includes(name) ? "secret" : proofIn(name, value);
    if (proof === undefined || value === "" || hasOtherJob(name, route) || names.includes(name)) return;
    names.push(name);
    secret ||= proof === "secret";
  });
  const others = present(headers, names);

  const cookies = cookiesIn(headers, usual.length > 0, others.length > 0);
  if (cookies !== "") (usual.length > 0 ? others : usual).push("cookie", cookies);
  return { usual, others, signed: keyId !== undefined, secret: secret || cookies !== "" };
}

function hasOtherJob(name: string, { requestIdFrom, keyHeaders, tenantHeaders }: CallerSettings): boolean {
  const isRequestId = typeof requestIdFrom === "object" && requestIdFrom.header === name;
  return (
    isRequestId ||
    name === "cookie" ||
    CREDENTIAL_HEADERS.includes(name) ||
    keyHeaders.includes(name) ||
    tenantHeaders.includes(name)
  );
}

/**
 * Returns the cookies that go into the caller's identity. `besideUsual` says that the request has a standard credential
 * header, such as Authorization, and `besideOthers` that it has a custom one.
 */
function cookiesIn(headers: HeaderList, besideUsual: boolean, besideOthers: boolean): string {
  const jar = headers.all("cookie");
  if (jar.length === 0) return "";
  const cookies = jar
    .flatMap((line) => line.split(";"))
    .map((cookie) => cookie.trim())
    .filter(Boolean)
    .map((text) => {
      const [name] = text.split("=", 1);
      return { text, kind: kindOfCookie(name, text.slice(name.length + 1)) };
    });
  const of = (...kinds: string[]): string =>
    cookies.flatMap(({ text, kind }) => (kinds.includes(kind) ? text : [])).join("; ");
  // If the request has a standard credential header, only the stable `session` cookies are used. Other cookies may
  // change between attempts, which would make a retry seem to come from another caller.
  if (besideUsual) return of("session");
  // `visitor` cookies, such as those for analytics, often change, which would make a retry seem to come from another
  // caller. So they are used only if the request has no credential header and no `session` cookie.
  return besideOthers || of("session") ? of("session", "other") : of("other", "visitor");
}

const proofByName = memoize(proofInName);

/** Returns the kind of credential that a header holds, if any. `name` must be in lower case. */
export function proofIn(name: string, value: string): CredentialKind | undefined {
  const proof = proofByName(name);
  if (proof === "never") return undefined;
  return proof !== "secret" && isCredentialValue(value) ? "secret" : proof;
}

/**
 * Returns the named headers that the request has, as alternating names and values. They are sorted, so that their order
 * in the settings does not change a hash.
 */
export function present(headers: HeaderList, names: readonly string[]): string[] {
  const parts: string[] = [];
  const found = names.filter((name) => headers.get(name));
  for (const name of found.length > 1 ? found.sort() : found) {
    const value = headers.get(name, "\n") as string;
    parts.push(name, name === "authorization" ? withPlainScheme(value) : value);
  }
  return parts;
}

/** Normalises the scheme's letter case and the spacing after it, which mean nothing (RFC 9110, section 11.1). */
function withPlainScheme(authorization: string): string {
  const end = authorization.indexOf(" ");
  return end === -1
    ? authorization
    : `${authorization.slice(0, end).toLowerCase()} ${authorization.slice(end).trimStart()}`;
}
