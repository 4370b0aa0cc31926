import { isAscii } from "node:buffer";
import { createHash } from "node:crypto";
import type { RedisArgument } from "redis";
import { latin1Of } from "../../core/bytes.ts";
import { ANY, type Entry } from "../../core/entry.ts";
import type { Ms } from "../../core/policy.ts";
import type { Membership, Swap } from "../index/backend.ts";
import { digitsOf } from "../listing.ts";
import type { Link } from "./link.ts";

// An entry is one string, which takes less memory than a hash and lets one MGET read many:
//   ten digits of count, revision LF expiresAt LF value LF body

const COUNT_DIGITS = 10;
const FIRST_COUNT = "1".padStart(COUNT_DIGITS, "0");
const LF = 0x0a;
/** A text lies on the heap, which is far smaller than the memory for bytes. */
const MAX_JOINED_BYTES = 32 * 1024;

export interface Script {
  readonly source: string;
  readonly sha: string;
}

function script(flags: string, body: string): Script {
  const source = `#!lua ${flags}\n${body}`;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}

/** Lua's stack holds 8,000 values, so long lists go into a command by the thousand. */
const ADD_MEMBERS = `
local function add(set, members, first, expiry)
  for from = first, #members, 1000 do
    local args = {}
    for i = 1, math.min(1000, #members - from + 1) do args[2 * i - 1], args[2 * i] = "0", members[from + i - 1] end
    redis.call("ZADD", set, unpack(args))
  end
  if redis.call("PEXPIRETIME", set) < tonumber(expiry) then redis.call("PEXPIREAT", set, expiry) end
end`;

const COUNT = `
local function count(key, entry)
  local digits = string.format("%0${COUNT_DIGITS}d", string.sub(entry, 1, ${COUNT_DIGITS}) + 1)
  redis.call("SETRANGE", key, "0", digits)
  return digits
end`;

// Each call from Lua, and each string that it makes, costs more than the command's own work. So one MGET serves all
// swaps, and the arguments come ready for use.
const SWAP = `
-- Makes many swaps, each all or nothing. KEYS is the keys of their changes, and then the pending set if there is a claim.
-- ARGV is the deadline in ms, the least expiry of the pending set or "", and then for each swap:
--   a letter for each of its changes: "r" if that restarts the count, or else "k";
--   its index entry if it is a claim, or else "";
--   for each change the expected revision with its LF ("" for absent), the expiry in ms, and the new entry ("" to delete).
-- Returns for each swap 1 if it was applied, or else the place of the change that conflicts, its entry, and any new count.
-- Past the deadline, nil.
local time = redis.call("TIME")
if time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[1]) then return nil end
${ADD_MEMBERS}
${COUNT}
local KEYS, ARGV, call, find, sub = KEYS, ARGV, redis.call, string.find, string.sub
local keyCount = ARGV[2] == "" and #KEYS or #KEYS - 1
local stored, counts = {}, {}
for from = 1, keyCount, 1000 do
  local entries = call("MGET", unpack(KEYS, from, math.min(from + 999, keyCount)))
  for i = 1, #entries do stored[KEYS[from + i - 1]] = entries[i] or nil end
end

local results, claimed, k, a = {}, {}, 0, 3
while k < keyCount do
  local letters, indexEntry, result = ARGV[a], ARGV[a + 1], 1
  for i = 1, #letters do
    local key, expected = KEYS[k + i], ARGV[a + 3 * i - 1]
    local old = stored[key]
    local fits = expected == "${ANY}\\n" or (expected == "" and not old)
      or (expected ~= "" and old and find(old, expected, ${COUNT_DIGITS + 1}, true) == ${COUNT_DIGITS + 1})
    if not fits then
      result = { i, old or false }
      if i == 1 and indexEntry ~= "" and expected == "" then
        counts[key] = count(key, counts[key] or old)
        result[3] = tonumber(counts[key])
      end
      break
    end
  end
  for i = 1, result == 1 and #letters or 0 do
    local key, entry = KEYS[k + i], ARGV[a + 3 * i + 1]
    local old = stored[key]
    if entry == "" then
      call("DEL", key)
      stored[key] = nil
    else
      local digits = old and (counts[key] or sub(old, 1, ${COUNT_DIGITS}))
      if digits and digits ~= "${FIRST_COUNT}" and sub(letters, i, i) == "k" then entry = digits .. sub(entry, ${COUNT_DIGITS + 1}) end
      call("SET", key, entry, "PXAT", ARGV[a + 3 * i])
      stored[key] = entry
    end
    if old then counts[key] = nil end
  end
  if result == 1 and indexEntry ~= "" then claimed[#claimed + 1] = indexEntry end
  results[#results + 1] = result
  k, a = k + #letters, a + 2 + 3 * #letters
end
if #claimed > 0 then add(KEYS[#KEYS], claimed, 1, ARGV[2]) end
return results`;

/** A Redis at its `maxmemory` refuses this one, so it takes nothing new. */
export const INSERTING_SWAP = script("", SWAP);
/** And it runs this one, so that writes in flight can still be settled. */
export const UPDATING_SWAP = script("flags=allow-oom", SWAP);

export type SwapReply = 1 | [place: number, stored: Buffer | null, count?: number];

export const ADD = script(
  "",
  `
-- Adds members to a set. ARGV is the least expiry in ms, and the members.
${ADD_MEMBERS}
add(KEYS[1], ARGV, 2, ARGV[1])`,
);

export const INCREMENT = script(
  "flags=allow-oom",
  `
-- Returns the new count of each key, or 0 where it is absent.
${COUNT}
local counts = {}
for i, key in ipairs(KEYS) do
  local digits = redis.call("GETRANGE", key, "0", "${COUNT_DIGITS - 1}")
  counts[i] = digits == "" and 0 or tonumber(count(key, digits))
end
return counts`,
);

/** It does not promise to only read, so it also fails on a master that has become a replica. */
export const CLOCK = script(
  "flags=allow-oom",
  `
-- Returns the time in microseconds.
local time = redis.call("TIME")
return time[1] * 1000000 + time[2]`,
);

export const EXISTS = script(
  "flags=no-writes",
  `
-- Returns 1 if the first key exists. It is run to see whether a script may have these keys together.
return redis.call("MGET", unpack(KEYS))[1] and 1 or 0`,
);

export async function evaluate<T>(
  link: Link,
  { sha, source }: Script,
  keys: string[],
  args: RedisArgument[] = [],
): Promise<T> {
  const command = (...head: RedisArgument[]): RedisArgument[] => head.concat(String(keys.length), keys, args);
  try {
    return await link.send<T>(keys[0], command("EVALSHA", sha));
  } catch (error) {
    // Redis forgets its scripts at a restart, a failover or SCRIPT FLUSH. Then nothing has run.
    if (!(error as Error).message.startsWith("NOSCRIPT")) throw error;
    return link.send<T>(keys[0], command("EVAL", source));
  }
}

export function swapArguments(
  swaps: readonly Swap[],
  prefix: string,
  deadline: Ms,
): { keys: string[]; args: RedisArgument[] } {
  const keys: string[] = [];
  const args: RedisArgument[] = [String(deadline), ""];
  let latest: Membership | undefined;
  for (const { changes, pending } of swaps) {
    let letters = "";
    for (const { restartsCount } of changes) letters += restartsCount ? "r" : "k";
    args.push(letters, pending?.member ?? "");
    for (const { key, expected, next } of changes) {
      keys.push(prefix + key);
      const expiry = next ? digitsOf(Math.ceil(next.expiresAt)) : "";
      args.push(expected === undefined ? "" : `${expected}\n`, expiry, next ? packed(next, expiry) : "");
    }
    if (pending && pending.until > (latest?.until ?? 0)) latest = pending;
  }
  if (latest) {
    keys.push(prefix + latest.set);
    args[1] = String(Math.ceil(latest.until));
  }
  return { keys, args };
}

function packed({ revision, value, body }: Entry, expiry: string): RedisArgument {
  const head = `${FIRST_COUNT}${revision}\n${expiry}\n${value}\n`;
  if (body === undefined) return head;
  // The client joins texts into one write, and sends each Buffer apart.
  return body.length <= MAX_JOINED_BYTES && isAscii(body)
    ? head + latin1Of(body)
    : Buffer.concat([Buffer.from(head), body]);
}

export function entryIn(stored: Buffer | null): Entry | undefined {
  if (stored === null) return undefined;
  const revisionEnd = stored.indexOf(LF);
  const expiryEnd = stored.indexOf(LF, revisionEnd + 1);
  const valueEnd = stored.indexOf(LF, expiryEnd + 1);
  return {
    revision: stored.toString("utf8", COUNT_DIGITS, revisionEnd),
    expiresAt: Number(stored.toString("utf8", revisionEnd + 1, expiryEnd)),
    value: stored.toString("utf8", expiryEnd + 1, valueEnd),
    body: valueEnd + 1 < stored.length ? stored.subarray(valueEnd + 1) : undefined,
  };
}
