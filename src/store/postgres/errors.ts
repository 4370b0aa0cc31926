import pg from "pg";

/** SQLSTATEs of a wrong login, database, privilege or name, and of the store's own checks. */
const WRONG_SETTING = /^(28|3D|3F|42|P0001)/;
/** PgBouncer gives all of its errors one code. */
const POOLER_REFUSAL = /authentication failed|no such (user|database)|SSL required/;

export const NO_CHANNEL_BINDING =
  "the server asks for a password without channel binding, which needs TLS and SCRAM. Remove channel_binding=require";

const ADVICE: [RegExp, string][] = [
  [/self.signed certificate|unable to (verify|get)/, "For a private CA, set storeCa"],
  [/requires a valid client certificate/, "Set storeTls.cert and storeTls.key"],
  [/no encryption|SSL (off|required)/, "If it wants TLS, add sslmode=verify-full"],
  [/already exists/, "Give the store a schema of its own"],
];

/** Whether the server answered, and will answer the same until a setting is changed. */
export function isRefusal(error: unknown): boolean {
  if ((error as Error | undefined)?.message === NO_CHANNEL_BINDING) return true;
  return (
    error instanceof pg.DatabaseError &&
    (WRONG_SETTING.test(error.code ?? "") || POOLER_REFUSAL.test(error.message))
  );
}

/** Whether the server has no TLS, or has no rule that lets this role in with it, or without it. */
export function wantsOtherEncryption({ message, code }: NodeJS.ErrnoException): boolean {
  return code === "28000" || /does not support SSL|SSL required/.test(message);
}

/** An error's message, with the fix if one is known. */
export function describe(error: NodeJS.ErrnoException): string {
  // A refused connection to a name with several addresses has no message of its own.
  const message = error.message || (error.code ?? error.name);
  const advice = ADVICE.find(([sign]) => sign.test(message))?.[1];
  return advice ? `${message}. ${advice}` : message;
}
