import { decodeUrlPart } from "./values.ts";

const SSL_MODES = ["disable", "allow", "prefer", "no-verify", "verify-ca", "require", "verify-full"] as const;
/** `encrypt` is our name for what libpq calls `require`: use TLS, but verify the server only if a CA is configured. */
export type SslMode = (typeof SSL_MODES)[number] | "encrypt";
const BINDINGS = ["disable", "prefer", "require"] as const;

/** A parsed Postgres URL. libpq's variables, such as PGUSER, fill in what it leaves out. See `docs/postgres.md`. */
export interface PostgresAddress {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string | undefined;
  readonly database: string;
  readonly schema: string;
  readonly sslMode: SslMode | undefined;
  /** The files in `sslrootcert`, `sslcert` and `sslkey`. */
  readonly sslFiles: { readonly ca?: string; readonly cert?: string; readonly key?: string };
  readonly channelBinding: (typeof BINDINGS)[number];
  readonly applicationName: string;
  readonly options: string | undefined;
  /** The URL without its credentials. */
  readonly shown: string;
}

/** Maps each URL parameter to the environment variable that is used in its absence. */
const PARAMETERS: Record<string, string | undefined> = {
  schema: undefined,
  sslmode: "PGSSLMODE",
  sslrootcert: "PGSSLROOTCERT",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  channel_binding: "PGCHANNELBINDING",
  application_name: "PGAPPNAME",
  options: "PGOPTIONS",
};
/** Postgres truncates longer names, so two different schema names could refer to one schema. */
const MAX_NAME_BYTES = 63;
/** A NUL is refused, because Postgres's protocol ends a string there, and would read the rest as further settings. */
const NO_NUL = "leave out the %00";

export function isPostgresUrl(text: string): boolean {
  return /^postgres(ql)?:/i.test(text);
}

/** Parses a Postgres URL. Its errors say how to fix the URL, but never quote it, because it may hold a password. */
export function parsePostgresUrl(text: string, env = process.env): PostgresAddress {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const user = url?.username ? decode(url.username) : env.PGUSER;
  // An @ after the host is rejected. It suggests that the password contains an unencoded / or ?, which makes the URL
  // parser take part of the credentials for the host.
  if (
    !url?.host ||
    !user ||
    !/^\/[^/@]+$/.test(url.pathname) ||
    /[@,]/.test(url.host + url.search) ||
    url.hash
  ) {
    throw new Error(
      "use postgres://USER:PASSWORD@HOST:PORT/DATABASE, with one host. Percent-encode / ? # in a password",
    );
  }
  const parameters = new URLSearchParams(url.search.replaceAll("+", "%2B"));
  if ([...parameters.keys()].some((name) => !Object.hasOwn(PARAMETERS, name)))
    throw new Error(`use only these parameters: ${Object.keys(PARAMETERS).join(", ")}`);
  const schema = parameters.get("schema") ?? "writegate";
  if (schema === "" || /\p{Cc}/u.test(schema) || Buffer.byteLength(schema) > MAX_NAME_BYTES)
    throw new Error(`give the schema a name of 1 to ${MAX_NAME_BYTES} bytes, without control characters`);
  if (url.search.includes("%00")) throw new Error(NO_NUL);

  const given = (name: string): string | undefined =>
    parameters.get(name) ?? (env[PARAMETERS[name] ?? ""]?.trim() || undefined);
  const choice = <Choice extends string>(name: string, choices: readonly Choice[]): Choice | undefined => {
    const chosen = choices.find((each) => each === given(name)?.toLowerCase());
    if (chosen !== undefined || given(name) === undefined) return chosen;
    throw new Error(
      `use one of these for ${parameters.has(name) ? name : PARAMETERS[name]}: ${choices.join(", ")}`,
    );
  };
  const sslMode = choice("sslmode", SSL_MODES);
  const port = Number(url.port || env.PGPORT || 5432);
  if (!(Number.isInteger(port) && port > 0 && port <= 65_535)) throw new Error("use a port from 1 to 65535");
  return {
    host: decode(url.hostname).replace(/^\[(.*)\]$/, "$1"),
    port,
    user,
    password: decode(url.password) || env.PGPASSWORD || undefined,
    database: decode(url.pathname.slice(1)),
    schema,
    // `sslmode=require` in the URL always verifies the server's certificate. `PGSSLMODE=require` is shared with
    // programs such as psql, so it keeps libpq's weaker meaning, here called `encrypt`: verify only if a CA is
    // configured.
    sslMode: sslMode === "require" && !parameters.has("sslmode") ? "encrypt" : sslMode,
    sslFiles: { ca: given("sslrootcert"), cert: given("sslcert"), key: given("sslkey") },
    channelBinding: choice("channel_binding", BINDINGS) ?? "prefer",
    applicationName: given("application_name") ?? "writegate",
    options: given("options"),
    shown: `${url.protocol}//${url.host}${url.pathname}, schema ${schema}`,
  };
}

function decode(text: string): string {
  if (text.includes("%00")) throw new Error(NO_NUL);
  return decodeUrlPart(text);
}
