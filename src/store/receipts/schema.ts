/** When the receipt with this id can no longer be committed. Its id begins with the time of its making, in milliseconds. */
export function expirySql(id: string): string {
  return `to_timestamp(split_part(${id}, '.', 1)::bigint / 1000) + interval '7 days'`;
}

/** What `writegate receipts` prints. It can be run again. */
export const RECEIPTS_SQL = `-- Receipts for writegate. Run this once, in the database that your handlers write to.
--
--   GRANT INSERT ON writegate_receipts TO api;
--   GRANT SELECT, INSERT, DELETE ON writegate_receipts TO gateway;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON writegate_receipts TO worker; -- for guard.once

CREATE TABLE IF NOT EXISTS writegate_receipts (
  id text COLLATE "C" PRIMARY KEY,
  expires_at timestamptz NOT NULL,
  -- A receipt has a status and an answer. A void has neither.
  status integer CHECK (status BETWEEN 200 AND 299),
  answer jsonb,
  -- A call of guard.once has these instead.
  record text,
  body bytea
);
CREATE INDEX IF NOT EXISTS writegate_receipts_expires_at ON writegate_receipts (expires_at);

CREATE OR REPLACE FUNCTION writegate_receipt(receipt text, answer jsonb DEFAULT NULL, status integer DEFAULT 200)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  IF coalesce(receipt, '') = '' THEN RETURN; END IF;
  -- This fails with a duplicate key if the gateway has voided the receipt.
  INSERT INTO writegate_receipts (id, expires_at, status, answer)
  VALUES (receipt, ${expirySql("receipt")}, coalesce(status, 200), answer);
  -- The void of an expired receipt may have been deleted.
  IF ${expirySql("receipt")} < clock_timestamp() THEN
    RAISE 'the Write-Receipt has expired';
  END IF;
END $$;
`;

export const SWEPT_AT_ONCE = 1000;

/** Rows outlast their expiry by a day, so that no step of a clock lets a voided attempt commit. */
export function sweepOf(table: string, locking = ""): string {
  const isOld = "expires_at < now() - interval '1 day'";
  // The age is tested twice, because a row that the delete has waited for may have become a worker's live record.
  return `DELETE FROM ${table} WHERE ${isOld} AND id IN (
    SELECT id FROM ${table} WHERE ${isOld} ORDER BY expires_at LIMIT ${SWEPT_AT_ONCE} ${locking}
  ) RETURNING 1`;
}
