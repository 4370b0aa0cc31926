// This file interprets the errors of the caller's database driver, to tell when a wrong `transaction` was passed.

export const NOT_POSTGRES =
  "transaction: give a connection to Postgres whose query(text, values) resolves to { rows }. No other database can hold the call";
const NOT_OPEN = "transaction: give one connection on which BEGIN has been run, and not a pool";
export const ENDED =
  "transaction: it ended before this call did, so the call is not recorded. Await every call before you commit or roll back";

/** Returns a TypeError if the error shows that the caller has not passed an open Postgres transaction. */
export function misuseIn(error: unknown): TypeError | undefined {
  if (hasCode(error, /\b25P01\b/)) return new TypeError(NOT_OPEN, { cause: error });
  // The codes of MySQL's and SQLite's drivers begin like this.
  if (hasCode(error, /^(ER|SQLITE)_/)) return new TypeError(NOT_POSTGRES, { cause: error });
  return undefined;
}

/** Whether Postgres has rejected a statement because an earlier one in its transaction has failed. */
export function isAborted(error: unknown): boolean {
  return hasCode(error, /\b25P02\b/);
}

/**
 * Looks for an error code in three places, because Drizzle wraps the driver's error, and Prisma quotes it in the
 * message.
 */
function hasCode(error: unknown, code: RegExp): boolean {
  const { code: own, cause, message } = Object(error);
  return [own, cause?.code, message].some((text) => code.test(String(text)));
}
