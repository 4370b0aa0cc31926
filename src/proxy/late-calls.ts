import type { UpstreamCall } from "../http/channel.ts";
import type { Log } from "../journal/log.ts";

/**
 * This many late calls (see `LateCalls`) are always allowed. The process's limit on open files is looked up only when
 * there are more.
 */
const FEW = 64;
const MOST = 4096;
const SHARE_OF_FILES = 1 / 4;

/**
 * Limits the number of late calls: calls to an API that still await an answer after their caller has timed out or left.
 * Each holds a socket, so a hung API could use up all file descriptors.
 */
export class LateCalls {
  private readonly log: Log;
  /** The calls to each upstream, oldest first. Some of them may have ended since they were added. */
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
    // The upstream with the most late calls loses its oldest one. That write's outcome becomes unknown.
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
  // Without `excludeNetwork`, Node's report makes a slow DNS look-up for the peer of every socket.
  const { report } = process;
  const before = Reflect.get(report, "excludeNetwork");
  Reflect.set(report, "excludeNetwork", true);
  const { userLimits } = report.getReport() as { userLimits?: { open_files?: { soft: number | string } } };
  Reflect.set(report, "excludeNetwork", before);
  return Number(userLimits?.open_files?.soft) || Number.POSITIVE_INFINITY;
}
