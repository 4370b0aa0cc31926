import { createWriteStream, fstatSync } from "node:fs";
import { Socket } from "node:net";
import { Writable } from "node:stream";
import { isatty, WriteStream } from "node:tty";
import type { Outputs } from "../startup.ts";
import { adopt } from "./stdio.ts";

/**
 * A worker's journal and log go through the primary. Long writes of several processes to one pipe can mix, and
 * Node makes an inherited standard stream blocking, for all who share it, when a child starts or exits.
 * The primary's own two streams come last, for a worker that outlives it.
 */
export const WORKER_STDIO = ["ignore", "pipe", "pipe", "ipc", 1, 2];
const PRIMARY_STDOUT = WORKER_STDIO.indexOf(1);
const PRIMARY_STDERR = WORKER_STDIO.indexOf(2);

/** `orphaned` resolves when the primary has died. Its pipes may take a last write after that, and lose it. */
export function workerOutputs(orphaned: Promise<unknown>): Required<Outputs> {
  const journal = failOver(process.stdout, orphaned, () => adopt("journal", open(PRIMARY_STDOUT)));
  const log = failOver(process.stderr, orphaned, () => adopt("log", open(PRIMARY_STDERR)));
  const terminal = isatty(PRIMARY_STDOUT) && { isTTY: true, hasColors: WriteStream.prototype.hasColors };
  return { journal: Object.assign(journal, terminal), log };
}

/** Writes to `usual` until that fails or is `lost`, and from then on to the spare. */
function failOver(usual: Writable, lost: Promise<unknown>, openSpare: () => Writable): Writable {
  let spare: Writable | undefined;
  void lost.then(() => {
    spare ??= openSpare();
  });
  const send = (text: string, done: () => void): void => {
    if (spare) {
      spare.write(text, () => done());
      return;
    }
    usual.write(text, (error) => {
      if (!error) return done();
      spare ??= openSpare();
      send(text, done);
    });
  };
  return new Writable({
    decodeStrings: false,
    writev: (writes, done) => send(writes.map(({ chunk }) => chunk).join(""), done),
  });
}

function open(fd: number): Writable {
  if (isatty(fd)) return Object.assign(new WriteStream(fd), { fd });
  const stats = fstatSync(fd);
  if (stats.isFIFO() || stats.isSocket()) return new Socket({ fd, readable: false });
  return createWriteStream("", { fd });
}
