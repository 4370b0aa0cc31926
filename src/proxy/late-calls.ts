import type { UpstreamCall } from "../http/channel.ts";
import type { Log } from "../journal/log.ts";

/** Up to so many fit any limit on open files, so that the limit need not be looked up. */
const FEW = 64;
const MOST = 4096;
const SHARE_OF_FILES = 1 / 4;

/**
 * The calls whose caller has timed out or left. Each holds a socket, so a hung route could take them all.
 * At the limit, the upstream with the most gives one up.
 */
export class LateCalls {
  private readonly log: Log;
  /** By upstream, oldest first. Some may have ended. */
  private readonly calls = new Map<string, UpstreamCall[]>();
  private limit: number | undefined;

  constructor(log: Log) {
    this.log = log;
  }

  add(upstreamId: string, call: UpstreamCall): void {
    this.dropEnded();
    this.calls.set(upstreamId, [...(this.calls.get(upstreamId) ?? []), call]);
    const lists = [...this.calls.values()];
    const total = lists.reduce((sum, { length }) => sum + length, 0);
    if (total <= FEW) return;
    this.limit ??= Math.max(FEW, Math.min(MOST, Math.floor(maxOpenFiles() * SHARE_OF_FILES)));
    if (total <= this.limit) return;
    const [longest] = lists.sort((a, b) => b.length - a.length);
    longest.shift()?.abort("too many late answers were awaited");
    this.log.warnRarely(
      `over ${this.limit} writes await a late answer, so the oldest are given up as unknown`,
    );
  }

  private dropEnded(): void {
    for (const [upstreamId, calls] of this.calls) {
      const open = calls.filter(({ state }) => state === "open");
      if (open.length > 0) this.calls.set(upstreamId, open);
      else this.calls.delete(upstreamId);
    }
  }
}

function maxOpenFiles(): number {
  // Otherwise the report looks up the name of every socket's peer.
  const { report } = process;
  const before = Reflect.get(report, "excludeNetwork");
  Reflect.set(report, "excludeNetwork", true);
  const { userLimits } = report.getReport() as { userLimits?: { open_files?: { soft: number | string } } };
  Reflect.set(report, "excludeNetwork", before);
  return Number(userLimits?.open_files?.soft) || Number.POSITIVE_INFINITY;
}
