import { type BigIntStats, closeSync, openSync, readSync, realpathSync, statSync } from "node:fs";
import { StoreError } from "../../engine/store-error.ts";

/**
 * Watches the store's three files. SQLite goes on writing to one that has been deleted or replaced,
 * where no other process sees its claims, and no restart finds them.
 */
export class StoreFiles {
  /** Tells the main file from any that takes its place. */
  readonly id: string;
  readonly file: string;
  private readonly log: string;
  private readonly companions: [path: string, id: string][];
  /** Of the three, only the log may be opened: closing another would drop this process's SQLite locks on it. */
  private readonly logDescriptor: number;
  private logHadHeader = false;

  /** The store must be open. */
  constructor(file: string) {
    const real = realpathSync(file);
    this.file = file;
    this.id = idAt(file);
    this.log = `${real}-wal`;
    this.companions = [this.log, `${real}-shm`].map((path) => [path, idAt(path)]);
    this.logDescriptor = openSync(this.log, "r");
  }

  /** Throws a StoreError if a file is no longer what it was. Otherwise returns the log's size in bytes. */
  check(): number {
    checkMainFile(this.file, this.id);
    const [log] = this.companions.map(([path, id]) => statSame(path, id));
    const first = Buffer.alloc(1);
    const isEmpty = readSync(this.logDescriptor, first, 0, 1, 0) === 0;
    // A commit to a log that has been emptied leaves a hole where the header was.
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

/** Throws a StoreError unless `file` is still the one with this `id`. */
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
