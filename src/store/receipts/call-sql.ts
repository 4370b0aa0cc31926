// When `once` is given a `transaction`, it runs this SQL on the caller's own connection. That may belong to any driver,
// or be a wrapper around an ORM. So:
// - All values are sent and returned as text, so that it does not matter how the driver converts types.
// - Each parameter appears once and in order, so that a wrapper can replace $1, $2 and so on with question marks.
// - The statements cannot be prepared, so Postgres plans them at every call, which takes longer than running them.
//   To keep planning cheap, the statements that every call needs select from no table and have no WITH clause.

/**
 * SQL for the id of the open transaction. The caller's client object cannot serve as that id: several objects may wrap
 * one transaction, and one object may be used for several transactions in turn.
 */
const TRANSACTION_ID = "pg_current_xact_id()::text";
/**
 * SQL for the transaction's id, and for whether the database has the function `writegate_put`. Both are returned in one
 * column (see `SessionRow`), because a second column would slow the driver down.
 */
const SESSION = "concat_ws(' ', pg_current_xact_id(), to_regproc('writegate_put')) AS session";
const COLUMNS =
  "id, record, encode(body, 'hex') AS body, (date_part('epoch', expires_at) * 1000)::text AS expiry";

/**
 * The start of SQL that locks a call's four keys (see `CallKeys`), in the order given. A key without a row cannot be
 * locked, so it gets a placeholder, which has no record and counts as absent.
 *
 * A placeholder expires now, and not in the distant past, because a sweep deletes rows a day after they expire. A sweep
 * locks the rows that it deletes until its transaction ends, so an earlier sweep could block the call's retries.
 */
const INSERT_PLACEHOLDERS = `INSERT INTO writegate_receipts AS held (id, expires_at)
  SELECT unnest(ARRAY[$1, $2, $3, $4]), now()`;

/** SQL that locks all four keys, and returns their rows as they are once the locks are held. */
export const LOCK = `${INSERT_PLACEHOLDERS} ON CONFLICT (id) DO UPDATE SET expires_at = held.expires_at
  RETURNING ${TRANSACTION_ID} AS transaction, ${COLUMNS}`;

/**
 * SQL that locks only the keys that are not in the table yet, and returns one result for each. For a call that is no
 * duplicate, that is all four, and the slower LOCK is not needed.
 *
 * It does nothing if the transaction has already written. This statement runs outside a savepoint, so a deadlock or a
 * lock timeout in it would make Postgres roll those writes back.
 */
export const LOCK_IF_FIRST = `${INSERT_PLACEHOLDERS} WHERE pg_current_xact_id_if_assigned() IS NULL
  ON CONFLICT DO NOTHING RETURNING ${SESSION}`;

export const IDENTIFY = `SELECT ${SESSION}`;
export const READ = `SELECT ${COLUMNS} FROM writegate_receipts WHERE id = ANY (string_to_array($1::text, ' '))`;

/**
 * SQL that stores the rows in $1. $2 is the id of the transaction in which the call began. If that transaction has
 * ended, nothing is stored, so a late call cannot write into the connection's next transaction.
 */
export const UPSERT = `INSERT INTO writegate_receipts (id, expires_at, record, body)
  SELECT id, to_timestamp(expiry), record, body
  FROM json_to_recordset($1::text::json) AS given (id text, expiry float8, record text, body bytea)
  WHERE ${TRANSACTION_ID} = $2
  ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, record = excluded.record, body = excluded.body`;

/**
 * Two ways to run UPSERT, which both return no row if it stored nothing. The function is faster, because Postgres keeps
 * a function's plans. A database lacks it until `writegate receipts` has upgraded the table.
 */
export const PUT_BY_FUNCTION = "SELECT 1 WHERE writegate_put($1, $2)";
export const PUT_DIRECTLY = `${UPSERT} RETURNING id`;

export interface SessionRow {
  /** The transaction's id. If the database has the function `writegate_put`, a space and that name follow. */
  readonly session: string;
}

export interface CallRow {
  readonly id: string;
  readonly record: string | null;
  readonly body: string | null;
  readonly expiry: string;
}
