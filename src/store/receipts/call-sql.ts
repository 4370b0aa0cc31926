// When `once` is given a `transaction`, it runs this SQL on the caller's own connection, through any driver or ORM. So:
// - All values are sent and returned as text, because drivers convert types differently.
// - Each parameter appears once and in order, so that a wrapper can replace $1, $2 and so on with question marks.
// - Nothing can be prepared, and planning a statement takes longer than running it. To keep planning cheap, the
//   statements that every call needs select from no table and have no WITH clause.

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
 * The start of SQL that locks a call's four keys (see `CallKeys`), in the order given. Only a row can be locked, so a
 * key that has no row gets a placeholder row, which holds no record.
 */
const INSERT_PLACEHOLDERS =
  // A placeholder expires at `now()`, and sweeps leave it alone until a day after that. With an earlier expiry, a sweep
  // could lock the row to delete it, and so block the call's retries.
  `INSERT INTO writegate_receipts AS held (id, expires_at)
  SELECT unnest(ARRAY[$1, $2, $3, $4]), now()`;

/** SQL that locks a call's four store keys ($1 to $4), and returns their rows as they are once the locks are held. */
export const LOCK = `${INSERT_PLACEHOLDERS} ON CONFLICT (id) DO UPDATE SET expires_at = held.expires_at
  RETURNING ${TRANSACTION_ID} AS transaction, ${COLUMNS}`;

/**
 * A faster alternative to LOCK for a new write. It inserts a placeholder row for each key ($1 to $4) that has no row
 * yet. Inserting a row also locks it, so if four rows come back, LOCK is not needed.
 */
export const LOCK_IF_FIRST =
  // This runs without a savepoint, so a deadlock or a lock timeout would abort the whole transaction. To avoid losing
  // work, the WHERE clause inserts nothing if the transaction has already changed any data.
  `${INSERT_PLACEHOLDERS} WHERE pg_current_xact_id_if_assigned() IS NULL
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
 * Two ways to run UPSERT. Both return no row if nothing was stored. Calling the function `writegate_put` is faster,
 * because Postgres caches a function's query plans. But the function exists only after `writegate receipts` has
 * upgraded the table.
 */
export const PUT_BY_FUNCTION = "SELECT 1 WHERE writegate_put($1, $2)";
export const PUT_DIRECTLY = `${UPSERT} RETURNING id`;

export interface SessionRow {
  /**
   * The transaction's id, followed by " writegate_put" if the database has that function: "812" or "812 writegate_put".
   * The two facts share one column, because a second column would slow the driver down.
   */
  readonly session: string;
}

export interface CallRow {
  readonly id: string;
  readonly record: string | null;
  readonly body: string | null;
  readonly expiry: string;
}
