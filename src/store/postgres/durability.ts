import { forgetful } from "../../engine/store-error.ts";

export interface PostgresDurability {
  readonly fsync: string;
  readonly hasUnawaitedStandby: boolean;
}

/**
 * SQL that checks for two ways in which the server could lose a commit: `fsync` is off, or it has a standby that
 * commits do not wait for. A subscriber of logical replication does not count as a standby. The query needs no
 * privileges.
 */
export const DURABILITY = `SELECT
  current_setting('fsync') AS fsync,
  current_setting('synchronous_standby_names') = '' AND EXISTS (
    SELECT FROM pg_stat_replication
    WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = pid AND slot_type = 'logical')
  ) AS "hasUnawaitedStandby"`;

export const NO_FSYNC = forgetful(
  "Postgres has fsync = off, so a power cut can lose any claim",
  'Put in postgresql.conf: "fsync = on"',
);

export const UNAWAITED_STANDBY =
  "Postgres does not wait for its standby. If that is promoted it may lack the last claims, and those writes can be made twice. See docs/postgres.md";
