import { SYNCHRONOUS_COMMIT } from "../synchronous-commit.ts";
import { UPSERT } from "./call-sql.ts";

// Users may run this SQL through a migration tool. Such tools give % and ? special meanings, so the SQL must contain
// neither.

/**
 * Returns SQL for the time at which a receipt expires, after which the API can no longer commit it. That is seven days
 * after its id was issued. The id begins with that time of issue, in milliseconds.
 */
export function expirySql(id: string): string {
  return `to_timestamp(split_part(${id}, '.', 1)::bigint / 1000) + interval '7 days'`;
}

/**
 * Returns SQL for the part of a receipt's id that all attempts of one write share. It yields NULL for the ids of
 * writegate 0.3, which have no such part.
 */
export function writeKeySql(id: string): string {
  return `nullif(split_part(${id}, '.', 3), '')`;
}

const TABLE = `CREATE TABLE IF NOT EXISTS writegate_receipts (
  id text COLLATE "C" PRIMARY KEY,
  expires_at timestamptz NOT NULL,
  status integer, -- A row with a status is a receipt.
  answer jsonb, -- Receipts of writegate 0.3 have their answer here.
  record text, -- A row with a record belongs to guard.once. A row with neither is a void, or a lock of guard.once.
  body bytea -- The answer of a receipt, or the value of a function.
);`;

const UPGRADE = `-- The first run adds the columns that a table of 0.3 lacks, and takes back the rights that default privileges gave.
DO $$
DECLARE
  holder record;
BEGIN
  IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'writegate_receipts'::regclass AND attname = 'write_key') THEN
    RETURN;
  END IF;
  FOR holder IN
    SELECT DISTINCT
      CASE WHEN given.grantee = 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END AS name,
      -- A live table's connected writer is probably the API, whose writes would all fail without its rights.
      given.grantee <> 0 AND EXISTS (SELECT FROM writegate_receipts)
        AND has_table_privilege(given.grantee, receipts.oid, 'INSERT')
        AND EXISTS (
          SELECT FROM pg_stat_activity JOIN pg_roles AS login ON login.oid = usesysid
          WHERE datname = current_database() AND pg_has_role(login.oid, given.grantee, 'USAGE')
            AND NOT pg_has_role(login.oid, receipts.relowner, 'USAGE')
        ) AS is_in_use
    FROM pg_class AS receipts
    JOIN pg_default_acl ON defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
    CROSS JOIN aclexplode(defaclacl) AS given
    WHERE receipts.oid = 'writegate_receipts'::regclass AND given.grantee <> relowner
  LOOP
    IF holder.is_in_use THEN
      RAISE WARNING USING MESSAGE = holder.name || ' is connected and may write receipts, so it keeps its rights on '
        || 'writegate_receipts. Revoke them unless it is your API, your gateway or a worker';
    ELSE
      EXECUTE 'REVOKE ALL ON writegate_receipts FROM ' || holder.name;
      RAISE WARNING USING MESSAGE = holder.name || ' has no rights on writegate_receipts, in spite of its default '
        || 'privileges. Grant them if it is your API, your gateway or a worker';
    END IF;
  END LOOP;

  ALTER TABLE writegate_receipts
    ADD write_key text COLLATE "C", -- All attempts of one write have the same key, so only one of them can commit.
    ADD headers text,
    ADD alone boolean; -- The receipt's transaction wrote nothing else, so it proves nothing.
  IF EXISTS (SELECT FROM pg_constraint WHERE conrelid = 'writegate_receipts'::regclass AND conname = 'writegate_receipts_status_check') THEN
    ALTER TABLE writegate_receipts DROP CONSTRAINT writegate_receipts_status_check;
  END IF;
  CREATE UNIQUE INDEX writegate_receipts_write_key ON writegate_receipts (write_key) WHERE write_key IS NOT NULL;
  CREATE INDEX IF NOT EXISTS writegate_receipts_expires_at ON writegate_receipts (expires_at);
END $$;`;

const FUNCTION = `CREATE OR REPLACE FUNCTION writegate_receipt(
  receipt text, answer text DEFAULT NULL, status integer DEFAULT 200, headers text DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  -- Postgres gives a transaction its id when it first writes.
  is_first_write boolean := pg_current_xact_id_if_assigned() IS NULL;
  expiry timestamptz;
BEGIN
  IF coalesce(receipt, '') = '' THEN RETURN false; END IF;
  IF status NOT BETWEEN 200 AND 299 AND status NOT IN (302, 303) THEN
    RAISE 'a receipt is for a success: its status must be from 200 to 299, 302 or 303';
  END IF;
  IF headers IS NOT NULL THEN
    BEGIN
      SELECT json_object_agg(key, value) INTO headers FROM json_each(headers::json)
      WHERE lower(btrim(key)) NOT IN ('set-cookie', 'cookie');
    EXCEPTION WHEN data_exception THEN
      RAISE WARNING 'the headers of a receipt must be a JSON object, so these are left out';
      headers := NULL;
    END;
  END IF;
  -- The gateway answers from this receipt, so a crash of the database must not lose it.
  PERFORM ${SYNCHRONOUS_COMMIT.replace(/\n\s*/g, "").replaceAll(",", ", ")};
  expiry := ${expirySql("receipt")};
  -- The insert fails with a duplicate key if this attempt was voided, or another attempt of the write has committed.
  INSERT INTO writegate_receipts (id, expires_at, write_key, status, headers, body, alone)
  VALUES (receipt, expiry, ${writeKeySql("receipt")}, coalesce(status, 200), headers, convert_to(answer, 'UTF8'), is_first_write);
  -- The void of an expired receipt may have been deleted, and then the insert could not fail.
  IF expiry < clock_timestamp() THEN RAISE 'the Write-Receipt has expired'; END IF;
  RETURN true;
END $$;`;

/**
 * The overloads of the SQL function `writegate_receipt` that take the answer or the headers as jsonb. Only the first
 * has default values. With more defaults, a call that omits arguments would match several overloads, and fail.
 */
const JSONB_FORMS = [
  "answer jsonb, status integer DEFAULT 200, headers text DEFAULT NULL",
  "answer text, status integer, headers jsonb",
  "answer jsonb, status integer, headers jsonb",
].map(
  (parameters) => `CREATE OR REPLACE FUNCTION writegate_receipt(receipt text, ${parameters})
RETURNS boolean LANGUAGE sql SET search_path FROM CURRENT
AS 'SELECT writegate_receipt(receipt, answer::text, status, headers::text)';`,
);

const COMMIT_CHECK = `-- A receipt may come before its effect, as with an ORM that saves at the commit. So a receipt that was its transaction's
-- first write is judged again at the commit. One that is still alone gives up its key, since its write may not exist.
CREATE OR REPLACE FUNCTION writegate_judge_receipt() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE 'UPDATE ' || TG_RELID::regclass::text || ' SET alone = $1, write_key = CASE WHEN NOT $1 THEN write_key END WHERE id = $2'
  USING NOT EXISTS (
    SELECT FROM pg_locks JOIN pg_class ON pg_class.oid = relation
    WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND relkind IN ('r', 'p') AND relation <> TG_RELID
  ), NEW.id;
  RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION writegate_judge_receipt FROM PUBLIC;
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'writegate_receipts'::regclass AND tgname = 'writegate_judge_receipt') THEN
  CREATE CONSTRAINT TRIGGER writegate_judge_receipt AFTER INSERT ON writegate_receipts
  INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.alone) EXECUTE FUNCTION writegate_judge_receipt();
END IF;`;

const PUT_FUNCTION = `-- guard.once records its calls through this function, which has only the rights of the role that calls it.
CREATE OR REPLACE FUNCTION writegate_put(text, text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  ${UPSERT};
  RETURN FOUND;
END $$;
GRANT EXECUTE ON FUNCTION writegate_put TO PUBLIC;`;

/** What `writegate receipts` prints. */
export const RECEIPTS_SQL = `-- Receipts for writegate. Run this in the database that your handlers write to. Running it again upgrades the table.
-- Then give each role its rights:
--
--   GRANT INSERT ON writegate_receipts TO api;
--   GRANT SELECT, INSERT, DELETE ON writegate_receipts TO gateway;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON writegate_receipts TO worker; -- for guard.once

-- This is all one statement, so that a running API never meets half of it.
DO $writegate$ BEGIN

${TABLE}

${UPGRADE}

IF to_regprocedure('writegate_receipt(text, jsonb, integer)') IS NOT NULL THEN
  DROP FUNCTION writegate_receipt(text, jsonb, integer); -- This is the function of 0.3.
END IF;

${FUNCTION}

${JSONB_FORMS.join("\n\n")}

${COMMIT_CHECK}

${PUT_FUNCTION}

END $writegate$;
`;

export const SWEPT_AT_ONCE = 1000;

/** Returns SQL that deletes a batch of rows which expired more than a day ago. */
export function sweepOf(table: string, locking = ""): string {
  // An attempt cannot commit after its expiry time, so an expired void is no longer needed to block it. Rows are kept a
  // day longer in case the clock is set back, which could let the attempt commit after all.
  const isOld = "expires_at < now() - interval '1 day'";
  // The DELETE tests the age again, because a call of `once` may store a new record in a selected row while the DELETE
  // waits for that row's lock.
  return `DELETE FROM ${table} WHERE ${isOld} AND id IN (
    SELECT id FROM ${table} WHERE ${isOld} ORDER BY expires_at LIMIT ${SWEPT_AT_ONCE} ${locking}
  ) RETURNING 1`;
}
