/**
 * SQL that makes the current transaction's commit wait for the disk and for any synchronous standby. The setting ends
 * with the transaction, so it does not affect later users of the connection.
 */
export const SYNCHRONOUS_COMMIT = `set_config(
  'synchronous_commit',
  CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
  true
)`;
