import type { Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Ms } from "../engine/policy.ts";

// This file sets up standard output and error so that a slow or dead reader cannot block the gateway.

/**
 * At exit, the process stops waiting for its output to be read after STALLED ms without progress, or after LAST_LINES
 * ms in all.
 */
const STALLED: Ms = 5000;
const LAST_LINES: Ms = 30_000;

/**
 * A standard stream with its private handle. Node has no public way to write to a terminal without blocking, or to see
 * how much of a write is left.
 */
interface Stdio extends Writable {
  readonly isTTY?: boolean;
  readonly fd?: number;
  readonly _handle?: {
    readonly fd?: number;
    readonly writeQueueSize?: number;
    setBlocking?(blocking: boolean): void;
  };
}

const adopted = { journal: [] as Stdio[], log: [] as Stdio[] };

/** Makes a standard stream non-blocking, ignores its errors, and registers it so that `exitOnceRead` waits for it. */
export function adopt(kind: keyof typeof adopted, stream: Stdio): Writable {
  // Errors are ignored, because the writes in flight must finish even if the reader has gone.
  stream.on("error", () => undefined);
  // The shell's terminal must not become non-blocking too. So the mode is changed only if libuv has reopened the
  // terminal for this process, in which case the handle's descriptor differs from the stream's.
  if (stream.isTTY && stream._handle?.fd !== stream.fd && process.platform !== "win32")
    stream._handle?.setBlocking?.(false);
  adopted[kind].push(stream);
  return stream;
}

/**
 * Gives the readers time to take the remaining output. If some is still unread after that, this forces an exit, because
 * pending output would keep the process alive.
 */
export async function exitOnceRead(): Promise<void> {
  // This waits one turn of the event loop first, because a worker whose write has just failed may be about to repeat it
  // on the primary's own stdout or stderr.
  await nextTurn();
  const unwritten = (): number => bytesLeft(adopted.journal) + bytesLeft(adopted.log);
  const end = performance.now() + LAST_LINES;
  let stalledAt = 0;
  let last: number | undefined;
  for (let left = unwritten(); left > 0; left = unwritten()) {
    const now = performance.now();
    if (left !== last) stalledAt = now + STALLED;
    last = left;
    if (now > Math.min(stalledAt, end)) {
      if (bytesLeft(adopted.journal) > 0)
        adopted.log
          .at(-1)
          ?.write("warning: the end of the journal is lost, because it was not read in time\n");
      process.exit();
    }
    await sleep(20);
  }
}

/**
 * Estimates the unwritten bytes. A write under way is counted twice, so use this only to see whether there is progress.
 */
function bytesLeft(streams: readonly Stdio[]): number {
  return streams.reduce(
    (sum, { writableLength, _handle }) => sum + writableLength + (_handle?.writeQueueSize ?? 0),
    0,
  );
}
