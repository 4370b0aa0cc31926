import pg from "pg";
import { ANY } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import { OLDER_FORMAT } from "../../engine/store-error.ts";

// The store is two tables, and the functions that read and change entries. Each call is a single statement, so no
// transaction ever waits for a gateway or leaves state in its session. That lets the store work behind PgBouncer.

const FORMAT_VERSION = 2;
export const SET_UP_TIMEOUT: Ms = 5000;

/** SQL for the server's time in milliseconds. */
export const CLOCK = "(date_part('epoch', clock_timestamp()) * 1000)";
/**
 * SQL for the time at which the statement began. Unlike `CLOCK` it is stable, so Postgres can use it in an index scan.
 */
export const STATEMENT_TIME = "(date_part('epoch', statement_timestamp()) * 1000)";

/**
 * The settings of each SQL function:
 * - `lock_timeout` frees the connection of a call that still waits for a lock after the gateway has given up on it.
 * - `enable_seqscan` is off, so that a full scan planned for a small table does not stay cached as the table grows.
 */
const FUNCTION_SETTINGS = `SET lock_timeout = ${STORE_TIMEOUT} SET enable_seqscan = off`;

const tables = (schema: string): string => `
CREATE TABLE ${schema}.writegate_format AS SELECT ${FORMAT_VERSION} AS version;
CREATE TABLE ${schema}.entries (
  expires_at float8 NOT NULL,
  sent_at bigint,
  unknown_at float8,
  tally integer NOT NULL,
  key text COLLATE "C" PRIMARY KEY,
  revision text NOT NULL,
  names integer[],
  value text NOT NULL,
  body bytea
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX entries_by_expiry ON ${schema}.entries (expires_at);
CREATE INDEX writes_by_time ON ${schema}.entries (sent_at) WHERE sent_at IS NOT NULL;
CREATE INDEX unsettled_writes ON ${schema}.entries (sent_at) WHERE unknown_at IS NOT NULL;
-- With fastupdate, one claim now and then would have to index thousands of others.
CREATE INDEX writes_by_name ON ${schema}.entries USING gin (names) WITH (fastupdate = off)
  WHERE names IS NOT NULL;`;

function routine(signature: string, body: string): string {
  return `CREATE FUNCTION ${signature} LANGUAGE plpgsql ${FUNCTION_SETTINGS} AS ${pg.escapeLiteral(body)};`;
}

/** Defines the SQL function that locks keys. It takes advisory locks, because an absent key has no row to lock. */
const lockKeys = (schema: string): string =>
  routine(
    `${schema}.lock_keys(keys text[], shared boolean) RETURNS void`,
    // A swap may start before its deadline but commit after it. The locks are held until the commit is visible, so a
    // read after the deadline waits for the swap and sees its new values. Other swaps of those keys wait too.
    `
DECLARE id bigint;
BEGIN
  -- At any other level, a statement would not see what was committed while it waited.
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    RAISE 'transactions must be read committed. Set default_transaction_isolation for the gateway''s role';
  END IF;
  IF pg_is_in_recovery() THEN
    RAISE 'the server is a standby' USING ERRCODE = 'read_only_sql_transaction';
  END IF;
  -- All take them in one order, so none deadlock.
  FOR id IN SELECT DISTINCT hashtextextended(${pg.escapeLiteral(schema)} || key, 0) FROM unnest(keys) key ORDER BY 1 LOOP
    IF shared THEN PERFORM pg_advisory_xact_lock_shared(id); ELSE PERFORM pg_advisory_xact_lock(id); END IF;
  END LOOP;
END`,
  );

const readEntries = (schema: string): string =>
  routine(
    `${schema}.get_entries(keys text[]) RETURNS SETOF ${schema}.entries`,
    `
BEGIN
  PERFORM ${schema}.lock_keys(keys, true);
  RETURN QUERY SELECT * FROM ${schema}.entries WHERE key = ANY (keys) AND expires_at > ${CLOCK};
END`,
  );

/** Defines the SQL function that applies a batch of swaps. Each swap is applied whole or not at all. */
const swapEntries = (schema: string): string =>
  routine(
    // `sizes` and `deadlines` have one item for each swap, and the other arrays have one for each change. If `sizes` is
    // [2, 1], the first two changes form one swap, and the third change forms another.
    `${schema}.change_entries(
      sizes integer[], deadlines float8[], keys text[], expected text[], restarts boolean[], revisions text[],
      expiries float8[], texts text[], bodies bytea[], sent bigint[], unknown_from float8[], name_lists text[]
    ) RETURNS TABLE (swap integer, key text, revision text, expires_at float8, value text, body bytea)`,
    // The function returns a row for each swap that it did not apply. The row holds the entry that conflicted, or a
    // NULL key if the swap was past its deadline.
    `
#variable_conflict use_column
DECLARE
  head integer;
  tail integer := 0;
  moment float8;
BEGIN
  PERFORM ${schema}.lock_keys(keys, false);
  moment := ${CLOCK};
  <<swaps>>
  FOR n IN 1 .. cardinality(sizes) LOOP
    head := tail + 1;
    tail := tail + sizes[n];
    swap := n - 1;
    IF moment > deadlines[n] THEN
      key := NULL; revision := NULL; value := NULL; body := NULL;
      RETURN NEXT;
      CONTINUE;
    END IF;
    FOR i IN head .. tail LOOP
      CONTINUE WHEN expected[i] = '${ANY}';
      SELECT e.revision, e.expires_at, e.value, e.body INTO revision, expires_at, value, body
        FROM ${schema}.entries e WHERE e.key = keys[i] AND e.expires_at > moment;
      IF revision IS DISTINCT FROM expected[i] THEN
        key := keys[i];
        RETURN NEXT;
        CONTINUE swaps;
      END IF;
    END LOOP;
    FOR i IN head .. tail LOOP
      IF revisions[i] IS NULL THEN
        DELETE FROM ${schema}.entries e WHERE e.key = keys[i];
      ELSE
        INSERT INTO ${schema}.entries AS e
          VALUES (expiries[i], sent[i], unknown_from[i], 1, keys[i], revisions[i], name_lists[i]::integer[], texts[i], bodies[i])
          ON CONFLICT (key) DO UPDATE SET
            expires_at = excluded.expires_at, sent_at = excluded.sent_at, unknown_at = excluded.unknown_at,
            revision = excluded.revision, names = excluded.names, value = excluded.value, body = excluded.body,
            tally = CASE WHEN restarts[i] OR e.expires_at <= moment THEN 1 ELSE e.tally END;
      END IF;
    END LOOP;
  END LOOP;
END`,
  );

const countRequests = (schema: string): string =>
  routine(
    `${schema}.count_requests(keys text[]) RETURNS TABLE (requests integer)`,
    `
BEGIN
  PERFORM ${schema}.lock_keys(keys, false);
  -- A count is for people, so a replay need not wait for the disk.
  SET LOCAL synchronous_commit = off;
  FOR i IN 1 .. cardinality(keys) LOOP
    UPDATE ${schema}.entries SET tally = tally + 1 WHERE key = keys[i] AND expires_at > ${CLOCK}
      RETURNING tally INTO requests;
    RETURN NEXT;
  END LOOP;
END`,
  );

/**
 * SQL that upgrades a store from format 1 without touching its entries. It renames the SQL functions, so that a gateway
 * that is still running with format 1 can no longer call them, and so cannot claim writes.
 */
const fromFormat1 = (schema: string): string => `
ALTER FUNCTION ${schema}.read_entries RENAME TO get_entries;
ALTER FUNCTION ${schema}.swap_entries RENAME TO change_entries;
UPDATE ${schema}.writegate_format SET version = ${FORMAT_VERSION};`;

/**
 * Returns SQL that creates the store if it does not exist. The SQL fails if the database's encoding or the existing
 * store's format is unsupported.
 */
export function setUpStatement(schemaName: string, keepsFormat = false): string {
  const [schema, name] = [pg.escapeIdentifier(schemaName), pg.escapeLiteral(schemaName)];
  const parts = [tables, lockKeys, readEntries, swapEntries, countRequests].map((part) => part(schema));
  return `DO ${pg.escapeLiteral(`
DECLARE stored integer;
BEGIN
  IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
    RAISE 'the database must have the encoding UTF8';
  END IF;
  SET LOCAL lock_timeout = ${SET_UP_TIMEOUT};
  -- Gateways that start together take turns.
  PERFORM pg_advisory_xact_lock(hashtextextended(${name}, 0));
  -- CREATE SCHEMA IF NOT EXISTS needs the right to create one even if it exists.
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = ${name}) THEN CREATE SCHEMA ${schema}; END IF;
  IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = ${name} AND tablename = 'writegate_format') THEN
    EXECUTE ${pg.escapeLiteral(parts.join("\n"))};
  END IF;
  SELECT version INTO stored FROM ${schema}.writegate_format;
  IF stored = 1 THEN
    ${keepsFormat ? `RAISE '${OLDER_FORMAT}'` : `EXECUTE ${pg.escapeLiteral(fromFormat1(schema))}`};
  ELSIF stored IS DISTINCT FROM ${FORMAT_VERSION} THEN
    RAISE 'it has format %, and this version of writegate knows only format ${FORMAT_VERSION}', stored;
  END IF;
  PERFORM ${schema}.get_entries('{}');
END`)}`;
}
