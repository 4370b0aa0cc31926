import { type BigIntStats, closeSync, openSync, readSync, realpathSync, statSync } from "node:fs";
import { StoreError } from "../../engine/store-error.ts";

/**
 * Detects that the database file, its -wal file or its -shm file has been deleted or replaced. SQLite would go on
 * writing to the old file. No other process would see the claims stored there, and neither would this gateway after a
 * restart.
 */
export class StoreFiles {
  /** The main file's device and inode, which tell it from another file at the same path. */
  readonly id: string;
  readonly file: string;
  private readonly log: string;
  private readonly companions: [path: string, id: string][];
  /**
   * A descriptor of the -wal file. The database and the -shm file are never opened here, because closing a descriptor
   * of either would drop this process's SQLite locks on that file.
   */
  private readonly logDescriptor: number;
  private logHadHeader = false;

  /** The database must already be open, so that its -wal and -shm files exist. */
  constructor(file: string) {
    const real = realpathSync(file);
    this.file = file;
    this.id = idAt(file);
    this.log = `${real}-wal`;
    this.companions = [this.log, `${real}-shm`].map((path) => [path, idAt(path)]);
    this.logDescriptor = openSync(this.log, "r");
  }

  /** Returns the log's size in bytes. Throws a StoreError if a file has been deleted, replaced or emptied. */
  check(): number {
    checkMainFile(this.file, this.id);
    const [log] = this.companions.map(([path, id]) => statSame(path, id));
    const first = Buffer.alloc(1);
    const isEmpty = readSync(this.logDescriptor, first, 0, 1, 0) === 0;
    // A zero in place of the log's header means that another program has truncated the log. SQLite keeps writing at its
    // old offset, and the gap before that offset reads as zeros.
    if (!isEmpty && first[0] === 0 && this.logHadHeader) throw this.logEmptied();
    this.logHadHeader ||= first[0] !== 0;
    return Number(log.size);
  }

  logEmptied(): StoreError {
    return lost(this.log, "emptied");
  }

  close(): void {
    closeSync(this.logDescriptor);
  }
}

/**
 * Throws a StoreError if the database file was deleted, replaced or emptied. `id` holds the device and inode numbers
 * that the file had when it was opened.
 */
export function checkMainFile(file: string, id: string): void {
  if (statSame(file, id).size === 0n) throw lost(file, "emptied");
}

function statSame(path: string, id: string): BigIntStats {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (stats === undefined) throw lost(path, "deleted");
  if (idOf(stats) !== id) throw lost(path, "replaced");
  return stats;
}

function idAt(path: string): string {
  return idOf(statSync(path, { bigint: true }));
}

function idOf({ dev, ino }: BigIntStats): string {
  return `${dev}:${ino}`;
}

function lost(path: string, how: string): StoreError {
  return new StoreError(
    `${path} was ${how} while in use, so a retry could be sent twice. Stop every gateway on this store, then start them again`,
  );
}
