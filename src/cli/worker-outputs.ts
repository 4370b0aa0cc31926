import { createWriteStream, fstatSync } from "node:fs";
import { Socket } from "node:net";
import { Writable } from "node:stream";
import { isatty, WriteStream } from "node:tty";
import type { Outputs } from "../startup.ts";
import { adopt } from "./stdio.ts";

/** The `stdio` option for starting a worker. */
export const WORKER_STDIO = [
  "ignore",
  // The journal is piped through the primary process, because long lines can get mixed up if several processes write to
  // one stdout.
  "pipe",
  // The log is piped too. Node would switch an inherited stderr to blocking mode whenever a child starts or exits, and
  // a slow reader could then stall the gateway.
  "pipe",
  "ipc",
  // The worker also gets the primary's own stdout and stderr, for use if the primary dies.
  1,
  2,
];
const PRIMARY_STDOUT = WORKER_STDIO.indexOf(1);
const PRIMARY_STDERR = WORKER_STDIO.indexOf(2);

/**
 * Returns a worker's journal and log streams, which go through pipes to the primary process. Once `orphaned` reports
 * that the primary has died, they go straight to the stdout and stderr that it was using.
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
  // Switch to the spare stream as soon as `lost` resolves. Waiting for a write to fail would lose lines, because a pipe
  // to a dead process may still accept them.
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
