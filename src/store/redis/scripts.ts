import { isAscii } from "node:buffer";
import { createHash } from "node:crypto";
import type { RedisArgument } from "redis";
import type { Change } from "../../engine/entry.ts";
import { ANY, type Entry } from "../../engine/entry.ts";
import { digitsOf } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteEvent } from "../../engine/store.ts";
import { latin1Of } from "../../util/bytes.ts";
import type { Link } from "./link.ts";
import type { Move } from "./members.ts";
import { APPLIED, LABELS_AT, OPEN, OPEN_GROUP } from "./members.ts";

// Each entry is stored as one Redis string, which takes less memory than a hash and lets one MGET read many entries. In
// the layout below, <count> is how many requests the write has had, as ten digits, and LF is a line feed:
// <count><revision> LF <expiresAt> LF <value> LF <body>
//
// If Redis loses an entry at a restart but replays a later change of its count, the key holds nothing but that count.
// Such a key is treated as absent.

const COUNT_DIGITS = 10;
const FIRST_COUNT = "1".padStart(COUNT_DIGITS, "0");
const LF = 0x0a;
/**
 * The largest body that is sent to Redis as a string. A larger one is sent as a Buffer, because strings live on the
 * JavaScript heap, whose size is limited, and Buffers do not.
 */
const MAX_JOINED_BYTES = 32 * 1024;

/** The arguments of one call of `Store.swap`, which changes some entries if they are at their expected revisions. */
export interface Swap {
  readonly changes: readonly Change[];
  readonly kind: WriteEvent["kind"] | undefined;
  readonly move: Move | undefined;
}

export interface Script {
  readonly source: string;
  readonly sha: string;
}

function script(flags: string, body: string): Script {
  const source = `#!lua ${flags}\n${body}`;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}

/**
 * Lua that adds members to a set. Lua's stack holds only 8,000 values, so each ZADD takes at most a thousand members.
 */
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

// Two choices keep this script fast:
// - It reads the keys with MGET, because each `redis.call` costs more than the command that it runs.
// - It gets the strings to store ready-made from the gateway, because concatenation is slow in Lua.
const SWAP = `
-- Makes many swaps, each all or nothing. KEYS is the keys of their changes, and then the open and the applied set.
-- ARGV is the deadline in ms, the least expiry of each set (both "" if KEYS has no sets), and then for each swap:
--   a letter for each of its changes: "k" keeps the count, "r" restarts it, and "c" also counts a conflict;
--   the member to add to its set, and the one to remove from the open set ("" for none);
--   for each change the expected revision with its LF ("" for absent), the expiry in ms, and the new entry ("" to delete).
-- Returns for each swap 1 if it was applied, or else the place of the change that conflicts, its entry, and any new count.
-- Past the deadline, nil.
local time = redis.call("TIME")
if time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[1]) then return nil end
${ADD_MEMBERS}
${COUNT}
local KEYS, ARGV, call, find, sub, byte = KEYS, ARGV, redis.call, string.find, string.sub, string.byte
local keyCount = ARGV[2] == "" and #KEYS or #KEYS - 2
local stored, counts = {}, {}
for from = 1, keyCount, 1000 do
  local entries = call("MGET", unpack(KEYS, from, math.min(from + 999, keyCount)))
  for i, entry in ipairs(entries) do
    if entry and #entry > ${COUNT_DIGITS} then stored[KEYS[from + i - 1]] = entry end
  end
end

local results, opened, applied, closed, k, a = {}, {}, {}, {}, 0, 4
while k < keyCount do
  local letters, result = ARGV[a], 1
  for i = 1, #letters do
    local key, expected = KEYS[k + i], ARGV[a + 3 * i]
    local old = stored[key]
    local fits = (expected == "" and not old) or expected == "${ANY}\\n"
      or (expected ~= "" and old and find(old, expected, ${COUNT_DIGITS + 1}, true) == ${COUNT_DIGITS + 1})
    if not fits then
      result = { i, old or false }
      if sub(letters, i, i) == "c" then
        counts[key] = count(key, counts[key] or old)
        result[3] = tonumber(counts[key])
      end
      break
    end
  end
  if result == 1 then
    for i = 1, #letters do
      local key, entry = KEYS[k + i], ARGV[a + 3 * i + 2]
      local old = stored[key]
      if entry ~= "" then
        local digits = old and (counts[key] or sub(old, 1, ${COUNT_DIGITS}))
        if digits and digits ~= "${FIRST_COUNT}" and sub(letters, i, i) == "k" then entry = digits .. sub(entry, ${COUNT_DIGITS + 1}) end
        call("SET", key, entry, "PXAT", ARGV[a + 3 * i + 1])
        stored[key] = entry
      elseif old then
        call("DEL", key)
        stored[key] = nil
      end
      if old then counts[key] = nil end
    end
    local added, removed = ARGV[a + 1], ARGV[a + 2]
    local list = byte(added) == ${OPEN_GROUP.charCodeAt(0)} and opened or applied
    if added ~= "" then list[#list + 1] = added end
    if removed ~= "" then closed[#closed + 1] = removed end
  end
  results[#results + 1] = result
  k, a = k + #letters, a + 3 + 3 * #letters
end
if #opened > 0 then add(KEYS[keyCount + 1], opened, 1, ARGV[2]) end
if #applied > 0 then add(KEYS[keyCount + 2], applied, 1, ARGV[3]) end
if #closed > 0 then call("ZREM", KEYS[keyCount + 1], unpack(closed)) end
return results`;

/**
 * The script for swaps that may add a key, such as a new claim. It does not have the `allow-oom` flag, so Redis rejects
 * it once `maxmemory` is reached. A full Redis thus refuses new writes.
 */
export const INSERTING_SWAP = script("", SWAP);
/** The swap script for updates. It runs even at `maxmemory`, so that writes in flight can still be settled. */
export const UPDATING_SWAP = script("flags=allow-oom", SWAP);

export type SwapReply = 1 | [place: number, stored: Buffer | null, count?: number];

export const ADD = script(
  "flags=allow-oom",
  `
-- Adds members to a set. ARGV is the least expiry in ms, and the members.
${ADD_MEMBERS}
add(KEYS[1], ARGV, 2, ARGV[1])`,
);

export const RANGE = script(
  "flags=no-writes",
  `
-- ARGV is a label or "", a limit, and the ends of a range as ZRANGE takes them. Returns the last member that was looked at,
-- or "" if the limit was not reached, and then the members that have the label.
local args = { unpack(ARGV, 3) }
for _, word in ipairs({ "BYLEX", "LIMIT", "0", ARGV[2] }) do args[#args + 1] = word end
local members, label, find = redis.call("ZRANGE", KEYS[1], unpack(args)), ARGV[1], string.find
local found = { members[tonumber(ARGV[2])] or "" }
for i = 1, #members do
  if label == "" or find(members[i], label, ${LABELS_AT + 1}, true) then found[#found + 1] = members[i] end
end
return found`,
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

/**
 * Reads the server's clock. The script writes nothing, but it leaves out the `no-writes` flag on purpose, so that a
 * replica refuses to run it. If the master has been demoted to a replica, the next reading of the clock therefore
 * fails, and the gateway reconnects.
 */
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
    // Redis forgets its scripts at a restart, a failover or SCRIPT FLUSH. After NOSCRIPT nothing has run, so resending
    // is safe.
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
  const args: RedisArgument[] = [String(deadline), "", ""];
  const until = { [OPEN]: 0, [APPLIED]: 0 } as Record<string, Ms>;
  for (const { changes, move } of swaps) {
    let letters = "";
    for (const change of changes) letters += change.countsConflict ? "c" : change.restartsCount ? "r" : "k";
    args.push(letters, move?.add?.text ?? "", move?.remove?.text ?? "");
    for (const { key, expected, next } of changes) {
      keys.push(prefix + key);
      const expiry = next ? digitsOf(Math.ceil(next.expiresAt)) : "";
      args.push(expected === undefined ? "" : `${expected}\n`, expiry, next ? packed(next, expiry) : "");
    }
    if (move?.add) until[move.add.set] = Math.max(until[move.add.set], move.until);
  }
  if (swaps.some(({ move }) => move)) {
    keys.push(prefix + OPEN, prefix + APPLIED);
    args.splice(1, 2, ...[OPEN, APPLIED].map((set) => String(Math.ceil(until[set]))));
  }
  return { keys, args };
}

function packed({ revision, value, body }: Entry, expiry: string): RedisArgument {
  const head = `${FIRST_COUNT}${revision}\n${expiry}\n${value}\n`;
  if (body === undefined) return head;
  // A small ASCII body is sent as a string, which is faster: the client joins strings into one socket write, but writes
  // each Buffer separately.
  return body.length <= MAX_JOINED_BYTES && isAscii(body)
    ? head + latin1Of(body)
    : Buffer.concat([Buffer.from(head), body]);
}

export function entryIn(stored: Buffer | null): Entry | undefined {
  if (stored === null || stored.length <= COUNT_DIGITS) return undefined;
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
