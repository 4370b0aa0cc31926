import { hash } from "node:crypto";
import { entryOf, type LoggedLine } from "./entry.ts";
import { linesOf } from "./lines.ts";

export interface JournalFile {
  readonly name: string;
  readonly bytes: AsyncIterable<Buffer>;
}

export interface JournalsRead {
  /** Blank lines are not counted. */
  lines: number;
  /** Lines that are not the journal's. */
  skipped: number;
  /** Lines that another of the journals had too. */
  copies: number;
  /** For each journal that could not be read to its end, why. Or why there was nothing to read. */
  readonly faults: string[];
}

interface Cursor {
  readonly batches: AsyncGenerator<LoggedLine[]>;
  /** The latest first, so that the next one is cheap to take. */
  waiting: LoggedLine[];
}

/** How far one journal may be read ahead of the others, which saves a switch at every line. */
const LEAD_MS = 1000;
const REMEMBERED_LINES = 100_000;

/** Reads journals side by side in order of time, so that a retry at one gateway comes near its first attempt at another. */
export async function readJournals(
  journals: readonly JournalFile[],
  take: (entry: LoggedLine) => void,
  onProgress: (lines: number) => void,
): Promise<JournalsRead> {
  const reading: JournalsRead = { lines: 0, skipped: 0, copies: 0, faults: [] };
  const cursors: Cursor[] = [];
  const copies = journals.length > 1 ? new Copies() : undefined;
  const nextTime = (cursor: Cursor | undefined): number => cursor?.waiting.at(-1)?.endedAt ?? Infinity;
  const putBack = async (cursor: Cursor): Promise<void> => {
    if (cursor.waiting.length === 0) {
      cursor.waiting = (await cursor.batches.next()).value?.reverse() ?? [];
      onProgress(reading.lines);
    }
    if (cursor.waiting.length === 0) return;
    const place = cursors.findLastIndex((other) => nextTime(other) > nextTime(cursor)) + 1;
    cursors.splice(place, 0, cursor);
  };

  for (const journal of journals) await putBack({ batches: entriesOf(journal, reading), waiting: [] });
  for (let cursor = cursors.pop(); cursor; cursor = cursors.pop()) {
    const until = nextTime(cursors.at(-1)) + LEAD_MS;
    while (cursor.waiting.length > 0 && nextTime(cursor) <= until) {
      const entry = cursor.waiting.pop() as LoggedLine;
      if (copies?.has(entry, cursor)) reading.copies++;
      else take(entry);
    }
    await putBack(cursor);
  }
  if (reading.lines === reading.skipped && reading.faults.length === 0) {
    const cause = reading.lines === 0 ? "The input is empty" : "No line of the input is from a journal";
    reading.faults.push(`${cause}. Make one with "writegate serve > FILE"`);
  }
  return reading;
}

/** Finds the lines that two journals share, as a file and its gzipped copy do. Those are read close together. */
class Copies {
  private recent = new Map<string, Cursor>();
  private older = new Map<string, Cursor>();

  has(entry: LoggedLine, journal: Cursor): boolean {
    const key = hash("sha256", JSON.stringify(entry), "binary");
    const owner = this.recent.get(key) ?? this.older.get(key) ?? journal;
    if (this.recent.size === REMEMBERED_LINES) [this.older, this.recent] = [this.recent, new Map()];
    this.recent.set(key, owner);
    return owner !== journal;
  }
}

/** No batch is empty. A journal that breaks off keeps what was read of it. */
async function* entriesOf({ name, bytes }: JournalFile, reading: JournalsRead): AsyncGenerator<LoggedLine[]> {
  try {
    for await (const batch of linesOf(bytes)) {
      const lines = batch.filter((line) => line.trim() !== "");
      const entries = lines.map(entryOf).filter((entry) => entry !== undefined);
      reading.lines += lines.length;
      reading.skipped += lines.length - entries.length;
      if (entries.length > 0) yield entries;
    }
  } catch (error) {
    reading.faults.push(`${name} could not be read to its end: ${(error as Error).message}`);
  }
}
