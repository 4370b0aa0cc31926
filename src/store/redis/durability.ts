import type { RedisAddress } from "../../config/redis-url.ts";
import type { Ms } from "../../engine/policy.ts";
import { forgetful } from "../../engine/store-error.ts";
import { checkReplay, type InfoField } from "./aof-replay.ts";
import { pairs, type Server, unlessForbidden } from "./link.ts";

/**
 * A replica that disconnects may be turning into the new master, so the old master cannot be trusted alone. For this
 * long, claims still require that replica's confirmation, and therefore fail. That gives the sentinels time to announce
 * a failover.
 */
const DETACH_GRACE: Ms = 3000;
const SETTINGS = ["maxmemory-policy", "appendonly", "appendfsync", "no-appendfsync-on-rewrite"];
const SYNCED = ["appendonly yes", "appendfsync always", "no-appendfsync-on-rewrite no"];
const HIDES_REPLICAS = forgetful(
  "Redis does not let this user run INFO, so the gateway cannot wait for its replicas, and a failover may lose claims",
  "Add +info to the user, or give the number of replicas in the URL, as ?replicas=N",
);

/** Whether a master may be given claims, and how many of its replicas must confirm each one. */
export interface Terms {
  /** Says why this master could lose a claim. While it is set, new claims fail with this message. */
  readonly fault: string | undefined;
  readonly replicas: number;
}

export interface DurabilityOptions {
  readonly address: Pick<RedisAddress, "replicas" | "login" | "prefix">;
  readonly mayForget?: boolean;
  readonly warn: (message: string) => void;
}

/** What a master reports about its durability. A setting is undefined if the hosting provider hides it. */
interface MasterReport {
  readonly settings: Readonly<Record<string, string | undefined>>;
  /** Undefined if the master forbids INFO. */
  readonly field: InfoField | undefined;
  /** How many replicas the master has. Undefined if it allows neither INFO nor ROLE. */
  readonly attached: number | undefined;
  /** How many replicas have finished their first sync, and so can confirm a claim. */
  readonly online: number;
  /** True if this master was a replica until a failover. The other replicas may not have connected to it yet. */
  readonly promoted: boolean;
}

/**
 * Tracks two things for each Redis master: whether a claim stored there would survive a crash, and how many replicas
 * must confirm each claim.
 */
export class Durability {
  private readonly options: DurabilityOptions;
  private readonly known = new WeakMap<Server, Terms & { readonly seenAt: Ms }>();

  constructor(options: DurabilityOptions) {
    this.options = options;
  }

  /**
   * Returns whether this master may be given claims, and how many replicas must confirm each claim. The answer is
   * cached from the latest `inspect`. A master that has not been seen before is inspected first.
   */
  async of(master: Server): Promise<Terms> {
    return this.known.get(master) ?? this.inspect(master);
  }

  async inspect(master: Server): Promise<Terms> {
    const { address, mayForget, warn } = this.options;
    const report = await reportOf(master);
    const { settings, attached = address.replicas, online, promoted, field } = report;
    if (!mayForget) for (const warning of warningsAbout(report, address)) warn(warning);
    const replay = mayForget || settings.appendonly === "no" ? {} : await checkReplay(master, field, address);
    if (replay.warning) warn(replay.warning);

    const needsReplica = !mayForget && !promoted && unsynced(settings).length > 0;
    const wanted = address.replicas ?? Math.max(online, needsReplica && attached ? 1 : 0);
    const [before, now] = [this.known.get(master), performance.now()];
    // When a replica disconnects, the required number of confirmations stays the same for `DETACH_GRACE`, so claims
    // fail. This is deliberate: the replica may be about to become the master, and would lack any claim accepted
    // without it.
    const lingers = before !== undefined && before.replicas > wanted && now < before.seenAt + DETACH_GRACE;
    const terms = {
      ...(lingers ? before : { replicas: wanted, seenAt: now }),
      fault: mayForget ? undefined : (faultIn(settings, attached, needsReplica) ?? replay.fault),
    };
    // A master that is still loading its data may yet skip some of it, so it is inspected again before the next claim.
    if (field?.("loading") !== "1") this.known.set(master, terms);
    return terms;
  }
}

async function reportOf(master: Server): Promise<MasterReport> {
  // Hosted Redis often forbids CONFIG, and an ACL may forbid INFO too. INFO alone shows the eviction policy and
  // `appendonly`, but not `appendfsync`.
  const [info, config = []] = await Promise.all([
    master.sendCommand<string>(["INFO"]).catch(unlessForbidden),
    master.sendCommand<string[]>(["CONFIG", "GET", ...SETTINGS]).catch(unlessForbidden),
  ]);
  if (info === undefined) return reportWithoutInfo(master, pairs(config));
  const field: InfoField = (name) => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
  const shown = {
    "maxmemory-policy": field("maxmemory_policy"),
    appendonly: { 0: "no", 1: "yes" }[field("aof_enabled") ?? ""],
  };
  return {
    settings: { ...shown, ...pairs(config) },
    field,
    attached: Number(field("connected_slaves") ?? 0),
    online: info.match(/^slave\d+:.*state=online/gm)?.length ?? 0,
    // `second_repl_offset` is set after a promotion, but also after a restart from an RDB file. So the server counts as
    // promoted only if it has also received data as a replica.
    promoted: Number(field("second_repl_offset")) > 0 && Number(field("total_net_repl_input_bytes")) > 0,
  };
}

/**
 * Builds the report for a master that forbids INFO, from the ROLE command. ROLE tells less: it omits replicas that are
 * still syncing, and does not show whether the master was promoted.
 */
async function reportWithoutInfo(master: Server, settings: MasterReport["settings"]): Promise<MasterReport> {
  const role = await master.sendCommand<unknown[]>(["ROLE"]).catch(unlessForbidden);
  const attached = role && (Array.isArray(role[2]) ? role[2].length : 0);
  return { settings, field: undefined, attached, online: attached ?? 0, promoted: false };
}

/** Returns each Redis setting that lets a crash lose acknowledged changes, such as "appendonly no". */
function unsynced(settings: MasterReport["settings"]): string[] {
  return SYNCED.map((line) => line.split(" "))
    .filter(([name, safe]) => (settings[name] ?? safe) !== safe)
    .map(([name]) => `${name} ${settings[name]}`);
}

function faultIn(
  settings: MasterReport["settings"],
  attached: number | undefined,
  needsReplica: boolean,
): string | undefined {
  if (attached === undefined) return HIDES_REPLICAS;
  const hasNoCopy = needsReplica && attached === 0;
  const policy = settings["maxmemory-policy"] ?? "noeviction";
  const evicts = policy !== "noeviction";
  if (!evicts && !hasNoCopy) return undefined;
  const causes = [
    ...(evicts ? [`evicts when it is full (maxmemory-policy ${policy})`] : []),
    ...(hasNoCopy
      ? [`loses its last changes in a crash (${unsynced(settings).join(", ")}, and no replica)`]
      : []),
  ];
  const lines = [...(evicts ? ["maxmemory-policy noeviction"] : []), ...(hasNoCopy ? SYNCED : [])];
  return forgetful(`Redis ${causes.join(" and ")}`, `Put in redis.conf: "${lines.join('", "')}"`);
}

function warningsAbout(report: MasterReport, { replicas }: DurabilityOptions["address"]): string[] {
  const { settings, field, attached = 0, promoted } = report;
  const hidden = SETTINGS.filter((name) => settings[name] === undefined);
  const warnings: string[] = [];
  if (hidden.length > 0)
    warnings.push(
      `Redis's settings cannot be read (${hidden.join(", ")}), and are taken to be safe. Allow INFO and CONFIG GET, or check them against docs/redis.md`,
    );
  else if (field === undefined)
    warnings.push(
      "Redis does not let this user run INFO, so the gateway cannot see a replica that is still syncing, or a failover. Add +info to the user",
    );
  if (replicas !== undefined && replicas < attached)
    warnings.push(
      `with replicas=${replicas}, a failover can promote a replica that lacks a claim, and that write can be made twice. Leave replicas out to wait for all`,
    );
  if (promoted && attached === 0 && unsynced(settings).length > 0)
    warnings.push("after a failover Redis has no replica, so a second crash would lose claims. Attach one");
  return warnings;
}
