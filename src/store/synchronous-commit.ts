/** SQL that makes this one transaction wait for the disk and for any synchronous standby. It leaves nothing in the session. */
export const SYNCHRONOUS_COMMIT = `set_config(
  'synchronous_commit',
  CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
  true
)`;
