import type { Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Ms } from "../engine/policy.ts";

// A gateway's standard output and error, whose readers must not be able to hold it up.

/** At the end, a reader that takes nothing for this long has stopped. One that is slow gets the longer time. */
const STALLED: Ms = 5000;
const LAST_LINES: Ms = 30_000;

/** Node has no public way to write to a terminal without blocking, or to see how much of a write is left. */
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

/** Makes a stream one that never blocks, whose failure ends nothing, and that `exitOnceRead` waits for. */
export function adopt(kind: keyof typeof adopted, stream: Stdio): Writable {
  // With nobody left to read, writes in flight must still finish.
  stream.on("error", () => undefined);
  // libuv opens a terminal anew, under another number, if it may. If not, the mode is the shell's too, and must stay.
  if (stream.isTTY && stream._handle?.fd !== stream.fd && process.platform !== "win32")
    stream._handle?.setBlocking?.(false);
  adopted[kind].push(stream);
  return stream;
}

/** Unwritten output keeps a process alive. This ends it anyway, once the readers have had their time. */
export async function exitOnceRead(): Promise<void> {
  // A write that has just failed may be about to go to another stream.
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

/** Only good for seeing whether any are left, and whether that changes: a write under way is counted twice. */
function bytesLeft(streams: readonly Stdio[]): number {
  return streams.reduce(
    (sum, { writableLength, _handle }) => sum + writableLength + (_handle?.writeQueueSize ?? 0),
    0,
  );
}
