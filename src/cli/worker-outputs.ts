import { createWriteStream, fstatSync } from "node:fs";
import { Socket } from "node:net";
import { Writable } from "node:stream";
import { isatty, WriteStream } from "node:tty";
import type { Outputs } from "../startup.ts";
import { adopt } from "./stdio.ts";

/**
 * The stdio of a worker. Its journal and log are piped through the primary for two reasons: long writes by several
 * processes to one pipe can interleave, and Node makes an inherited stream blocking whenever a child starts or exits.
 * The last two entries are the primary's own stdout and stderr, which a worker uses if the primary dies.
 */
export const WORKER_STDIO = ["ignore", "pipe", "pipe", "ipc", 1, 2];
const PRIMARY_STDOUT = WORKER_STDIO.indexOf(1);
const PRIMARY_STDERR = WORKER_STDIO.indexOf(2);

/**
 * Returns a worker's journal and log streams. They switch to the primary's own streams when `orphaned` resolves, which
 * means that the primary has died. They do not wait for a write to fail, because a dead primary's pipes may still
 * accept a write and lose it.
 */
export function workerOutputs(orphaned: Promise<unknown>): Required<Outputs> {
  const journal = failOver(process.stdout, orphaned, () => adopt("journal", open(PRIMARY_STDOUT)));
  const log = failOver(process.stderr, orphaned, () => adopt("log", open(PRIMARY_STDERR)));
  const terminal = isatty(PRIMARY_STDOUT) && { isTTY: true, hasColors: WriteStream.prototype.hasColors };
  return { journal: Object.assign(journal, terminal), log };
}

/**
 * Returns a stream that writes to `usual` until a write fails or `lost` resolves, and from then on to a spare stream.
 */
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
