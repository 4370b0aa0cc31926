import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { SteadyClock } from "../steady-clock.ts";
import { keepSweeping } from "../sweep.ts";
import { Checkpointer } from "./checkpointer.ts";
import { checkMainFile, StoreFiles } from "./files.ts";
import { GroupCommit } from "./group-commit.ts";
import { SqliteLists } from "./lists.ts";
import { OPENED, type ThreadOptions, type ThreadReply, type ThreadRequest } from "./messages.ts";
import { isBusy, openDatabase } from "./open.ts";
import { Sweeper } from "./sweeper.ts";
import { Table } from "./table.ts";

// This is the entry point of SQLite's worker thread, which keeps commits, checkpoints and sweeps off the event loop.

const port = parentPort as MessagePort;

async function reply(id: number, work: () => Promise<unknown[]>): Promise<void> {
  const message: ThreadReply = await work().then(
    (results) => ({ id, results }),
    (error: Error) => ({ id, failure: error.message }),
  );
  port.postMessage(message);
}

async function start({ file, maxBytes, fileId, keepsFormat }: ThreadOptions): Promise<[fileId: string]> {
  if (fileId !== undefined) checkMainFile(file, fileId);
  const db = await openDatabase(file, keepsFormat);
  const files = new StoreFiles(file);
  const checkpointer = new Checkpointer(db, files);
  const { now } = new SteadyClock(Date.now);
  const table = new Table(db, now);
  const lists = new SqliteLists(db, table, now);
  const commits = new GroupCommit(db, checkpointer, now);
  const sweeper = new Sweeper(db, commits, checkpointer, table, now);
  const stopSweeping = keepSweeping(() => sweeper.step());
  const readAll = db.transaction((keys: string[]) => keys.map((key) => table.read(key)));

  /**
   * Throws if a database file was deleted, replaced or emptied. The check is skipped if the database is locked, because
   * a read should not wait for a lock.
   */
  const checkBeforeRead = (): void => {
    try {
      checkpointer.checkFiles();
    } catch (error) {
      if (!isBusy(error)) throw error;
    }
  };

  const serve = async (request: ThreadRequest): Promise<unknown[]> => {
    switch (request.kind) {
      case "read":
        checkBeforeRead();
        return readAll(request.items);
      case "swap":
        return commits.run(
          () => table.swapAll(request.items, table.space().usedBytes >= maxBytes),
          request.deadline,
        );
      case "count":
        return commits.run(() => request.items.map((key) => table.count(key)), request.deadline);
      case "scan":
        checkBeforeRead();
        return request.items.map((search) => lists.scan(search));
      case "countUnknown":
        checkBeforeRead();
        return [lists.countUnknown()];
      case "holdsWrites":
        return [table.lastWriteAt() !== undefined];
      case "close":
        stopSweeping();
        commits.close();
        // `shrinkLog` makes a last checkpoint. SQLite would make one by itself when the file is closed, but `db.close`
        // in libsql leaves the file open until all prepared statements have been garbage-collected.
        checkpointer.shrinkLog();
        checkpointer.close();
        files.close();
        db.close();
        return [];
    }
  };
  port.on("message", (request: ThreadRequest) => reply(request.id, () => serve(request)));
  return [files.id];
}

await reply(OPENED, () => start(workerData));
