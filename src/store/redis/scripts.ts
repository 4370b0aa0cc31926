import { createHash } from "node:crypto";
import type { RedisArgument } from "redis";
import { ANY, type Change, type Entry } from "../../core/entry.ts";
import type { Link } from "./link.ts";

// An entry is one string, which takes less memory than a hash and lets one MGET read many:
//   ten digits of tally, revision LF expiresAt LF value LF body

const TALLY_DIGITS = 10;
const LF = 0x0a;

export interface Script {
  readonly source: string;
  readonly sha: string;
}

function script(flags: string, body: string): Script {
  const source = `#!lua ${flags}\n${body}`;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}

const SWAP = `
-- ARGV: the deadline in ms, then four for each key: the expected revision ("" for absent), the new
-- entry without its tally ("" to delete), its expiry in ms, and "1" to restart its tally.
-- Returns 1 if all were applied, 0 on a mismatch, and -1 past the deadline.
local time = redis.call("TIME")
if time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[1]) then return -1 end
local heads = {}
for i, key in ipairs(KEYS) do
  heads[i] = redis.call("GETRANGE", key, 0, 127)
  local expected = ARGV[4 * i - 2]
  if expected ~= "${ANY}" and string.match(heads[i], "[^\\n]*", ${TALLY_DIGITS + 1}) ~= expected then return 0 end
end
for i, key in ipairs(KEYS) do
  local entry = ARGV[4 * i - 1]
  if entry == "" then
    redis.call("DEL", key)
  else
    local fresh = heads[i] == "" or ARGV[4 * i + 1] == "1"
    local tally = fresh and "${"1".padStart(TALLY_DIGITS, "0")}" or string.sub(heads[i], 1, ${TALLY_DIGITS})
    redis.call("SET", key, tally .. entry, "PXAT", ARGV[4 * i])
  end
end
return 1`;

/** A Redis at its `maxmemory` refuses this one, so it takes nothing new. */
export const INSERTING_SWAP = script("", SWAP);
/** And it runs this one, so that writes in flight can still be settled. */
export const UPDATING_SWAP = script("flags=allow-oom", SWAP);

export const TALLY = script(
  "flags=allow-oom",
  `
-- Returns the new tally of KEYS[1], or nil if it is absent.
local tally = tonumber(redis.call("GETRANGE", KEYS[1], 0, ${TALLY_DIGITS - 1}))
if not tally then return nil end
redis.call("SETRANGE", KEYS[1], 0, string.format("%0${TALLY_DIGITS}d", tally + 1))
return tally + 1`,
);

/** It does not promise to only read, so it also fails on a master that has become a replica. */
export const CLOCK = script(
  "flags=allow-oom",
  `
-- Returns the time in microseconds.
local time = redis.call("TIME")
return time[1] * 1000000 + time[2]`,
);

export async function evaluate<T>(
  link: Link,
  { sha, source }: Script,
  keys: string[],
  args: RedisArgument[] = [],
): Promise<T> {
  const rest = [String(keys.length), ...keys, ...args];
  try {
    return await link.send<T>(keys[0], ["EVALSHA", sha, ...rest]);
  } catch (error) {
    // Redis forgets its scripts at a restart, a failover or SCRIPT FLUSH. Then nothing has run.
    if (!(error as Error).message.startsWith("NOSCRIPT")) throw error;
    return link.send<T>(keys[0], ["EVAL", source, ...rest]);
  }
}

export function swapArguments({ expected, next, restartsTally }: Change): RedisArgument[] {
  if (next === undefined) return [expected ?? "", "", "", ""];
  const head = `${next.revision}\n${next.expiresAt}\n${next.value}\n`;
  const entry = next.body ? Buffer.concat([Buffer.from(head), next.body]) : head;
  return [expected ?? "", entry, String(Math.ceil(next.expiresAt)), restartsTally ? "1" : ""];
}

export function entryIn(stored: Buffer | null): Entry | undefined {
  if (stored === null) return undefined;
  const revisionEnd = stored.indexOf(LF);
  const expiryEnd = stored.indexOf(LF, revisionEnd + 1);
  const valueEnd = stored.indexOf(LF, expiryEnd + 1);
  return {
    revision: stored.toString("utf8", TALLY_DIGITS, revisionEnd),
    expiresAt: Number(stored.toString("utf8", revisionEnd + 1, expiryEnd)),
    value: stored.toString("utf8", expiryEnd + 1, valueEnd),
    body: valueEnd + 1 < stored.length ? stored.subarray(valueEnd + 1) : undefined,
  };
}
