import type { RedisAddress } from "../../config/redis-url.ts";
import { forgetful } from "../../engine/store-error.ts";
import { type Server, unlessForbidden } from "./link.ts";

// After a restart, Redis replays its append-only file (AOF). Valkey, and Redis before 8.6, replay a script's changes with
// the rights of the user `default`, and skip the changes that this user may not make. The common rule `user default off`
// takes all its rights away, so each restart then loses the claims that are in the file.

const FIXED_IN = "8.6";
const ADVICE =
  'Give that user its rights back. With the ACL rule "user default off ~* &* +@all", still nobody can log in as it';

const WILL_SKIP = forgetful(
  "Redis will skip claims in its append-only file at its next restart, because its default user may not write them",
  ADVICE,
);
const HAS_SKIPPED = forgetful(
  "Redis skipped changes in its append-only file when it started, because its default user may not make them",
  `${ADVICE}. Then restart Redis, which brings the changes back. To accept the loss instead, run CONFIG RESETSTAT`,
);
const CANNOT_TELL =
  "Redis does not let this user run ACL DRYRUN, so the gateway cannot check that claims survive a restart. Add +acl|dryrun to the user";

/** Returns the value of a field of Redis's INFO. */
export type InfoField = (name: string) => string | undefined;

export interface ReplayCheck {
  readonly fault?: string;
  readonly warning?: string;
}

/** Checks that a master with an append-only file gets all claims back from that file when it restarts. */
export async function checkReplay(
  master: Server,
  field: InfoField | undefined,
  { login: { username = "default" }, prefix }: Pick<RedisAddress, "login" | "prefix">,
): Promise<ReplayCheck> {
  // Valkey reports itself as Redis 7.2 in this field, so it is always checked.
  const version = field?.("redis_version") ?? "0";
  if (version.localeCompare(FIXED_IN, "en", { numeric: true }) >= 0) return {};
  // Redis counts each change that fails during the replay as an unexpected error.
  if (field && Number(field("unexpected_error_replies")) > 0 && field("errorstat_NOPERM"))
    return { fault: HAS_SKIPPED };
  // If the gateway itself is the default user, that user may make every change that the gateway has made.
  if (username === "default") return {};
  const answer = await master
    .sendCommand<string>(["ACL", "DRYRUN", "default", "SET", `${prefix}a`, ""])
    .catch(unlessForbidden);
  if (answer === undefined) return { warning: CANNOT_TELL };
  return answer === "OK" ? {} : { fault: WILL_SKIP };
}
