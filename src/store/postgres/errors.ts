import pg from "pg";

/**
 * Matches the SQLSTATEs for a wrong login, database, privilege or name, and for the errors that the store's own SQL
 * raises.
 */
const WRONG_SETTING = /^(28|3D|3F|42|P0001)/;
/** Matches PgBouncer's errors for wrong settings by their text, because it gives all errors the same SQLSTATE. */
const POOLER_REFUSAL = /authentication failed|no such (user|database)|SSL required/;

export const NO_CHANNEL_BINDING =
  "the server asks for a password without channel binding, which needs TLS and SCRAM. Remove channel_binding=require";

const ADVICE: [RegExp, string][] = [
  [/self.signed certificate|unable to (verify|get)/, "For a private CA, set storeCa"],
  [/requires a valid client certificate/, "Set storeTls.cert and storeTls.key"],
  [/no encryption|SSL (off|required)/, "If it wants TLS, add sslmode=verify-full"],
  [/already exists/, "Give the store a schema of its own"],
];

/** Whether an error comes from a wrong setting, so that trying again cannot help. */
export function isRefusal(error: unknown): boolean {
  if ((error as Error | undefined)?.message === NO_CHANNEL_BINDING) return true;
  return (
    error instanceof pg.DatabaseError &&
    (WRONG_SETTING.test(error.code ?? "") || POOLER_REFUSAL.test(error.message))
  );
}

/**
 * Whether a connection that failed with TLS is worth retrying without TLS, or the other way round. That is the case if
 * the server does not support TLS, if it requires TLS, or if pg_hba.conf rejected the connection (SQLSTATE 28000).
 */
export function wantsOtherEncryption({ message, code }: NodeJS.ErrnoException): boolean {
  return code === "28000" || /does not support SSL|SSL required/.test(message);
}

/** Returns an error's message, with the fix added if one is known. */
export function describe(error: NodeJS.ErrnoException): string {
  // When every address of a host name refuses the connection, Node's error has a code and no message.
  const message = error.message || (error.code ?? error.name);
  const advice = ADVICE.find(([sign]) => sign.test(message))?.[1];
  return advice ? `${message}. ${advice}` : message;
}
