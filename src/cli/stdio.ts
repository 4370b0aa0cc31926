import type { Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Ms } from "../engine/policy.ts";

// This file sets up standard output and error so that a slow or dead reader cannot block the gateway.

/**
 * At exit, the process waits for its remaining output to be read. It gives up if nothing has been read for `STALLED`
 * ms, or after `LAST_LINES` ms in all.
 */
const STALLED: Ms = 5000;
const LAST_LINES: Ms = 30_000;

/**
 * A standard stream together with Node's private `_handle`. The handle is needed because Node has no public way to make
 * a terminal non-blocking, or to see how many bytes of a `write()` are still pending.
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
  // Stream errors are ignored, because the requests in flight must finish even if nobody reads this output any more.
  stream.on("error", () => undefined);
  // A terminal is made non-blocking only if libuv has reopened it under a new file descriptor, `_handle.fd`. The
  // original descriptor is shared with the user's shell, which would become non-blocking too.
  if (stream.isTTY && stream._handle?.fd !== stream.fd && process.platform !== "win32")
    stream._handle?.setBlocking?.(false);
  adopted[kind].push(stream);
  return stream;
}

/**
 * Gives the programs that read the journal and the log time to read the rest. If they are too slow, this forces an
 * exit, because unread output would keep the process alive.
 */
export async function exitOnceRead(): Promise<void> {
  // A worker that cannot reach the primary process writes its output to a fallback stream instead. Wait one turn of the
  // event loop, so that this output is counted below.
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
 * Estimates how many bytes the streams have yet to write. A chunk that is being written is counted twice, so the number
 * is good only for seeing whether it changes or has reached 0.
 */
function bytesLeft(streams: readonly Stdio[]): number {
  return streams.reduce(
    (sum, { writableLength, _handle }) => sum + writableLength + (_handle?.writeQueueSize ?? 0),
    0,
  );
}
