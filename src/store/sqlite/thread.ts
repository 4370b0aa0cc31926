import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { GroupCommit } from "./group-commit.ts";
import { OPENED, type Reply, type Request, type ThreadOptions } from "./messages.ts";
import { openDatabase } from "./open.ts";
import { Sweeper } from "./sweeper.ts";
import { Table } from "./table.ts";

// SQLite has a thread of its own, so that no commit, checkpoint or sweep holds up the gateway's.

const port = parentPort as MessagePort;

async function reply(id: number, work: () => Promise<unknown[]>): Promise<void> {
  const message: Reply = await work().then(
    (results) => ({ id, results }),
    (error: Error) => ({ id, failure: error.message }),
  );
  port.postMessage(message);
}

async function start({ file, maxBytes }: ThreadOptions): Promise<[]> {
  const db = await openDatabase(file);
  const table = new Table(db);
  const commits = new GroupCommit(db);
  const sweeper = new Sweeper(db, commits, table);
  const readAll = db.transaction((keys: string[]) => keys.map((key) => table.read(key)));

  const serve = async (request: Request): Promise<unknown[]> => {
    switch (request.kind) {
      case "read":
        return readAll(request.items);
      case "swap":
        return commits.run(() => {
          const full = table.space().usedBytes >= maxBytes;
          return request.items.map((changes) => table.swap(changes, full));
        }, request.deadline);
      case "tally":
        return commits.run(() => request.items.map((key) => table.tally(key)), request.deadline);
      case "close":
        sweeper.stop();
        commits.close();
        // libsql closes the file only when its statements are collected, too late for SQLite to do this.
        db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
        db.close();
        return [];
    }
  };
  port.on("message", (request: Request) => reply(request.id, () => serve(request)));
  return [];
}

await reply(OPENED, () => start(workerData));
