import { hash } from "node:crypto";
import { entryOf, type LoggedLine } from "./entry.ts";
import { linesOf } from "./lines.ts";

export interface JournalFile {
  readonly name: string;
  readonly bytes: AsyncIterable<Buffer>;
}

export interface JournalsRead {
  /** How many lines were read, not counting blank ones. This includes the lines in `skipped` and `copies`. */
  lines: number;
  /** How many lines could not be read as journal lines, such as other output in the same log. */
  skipped: number;
  /** Lines that were ignored because the same line had already been read from another of the journal files. */
  copies: number;
  /** Says why a journal could not be read to its end, or why there was nothing to read. */
  readonly faults: string[];
}

interface JournalCursor {
  readonly batches: AsyncGenerator<LoggedLine[]>;
  /** The lines of the current batch, in reverse order, so that the next one can be popped. */
  waiting: LoggedLine[];
}

/**
 * When journals are merged by time, one journal may be read this far ahead of the others. A strict order could mean
 * switching files at every line.
 */
const LEAD_MS = 1000;
const REMEMBERED_LINES = 100_000;

/**
 * Reads journals side by side in order of time, so that a retry at one gateway comes near its first attempt at another.
 */
export async function readJournals(
  journals: readonly JournalFile[],
  take: (entry: LoggedLine) => void,
  onProgress: (lines: number) => void,
): Promise<JournalsRead> {
  const reading: JournalsRead = { lines: 0, skipped: 0, copies: 0, faults: [] };
  const cursors: JournalCursor[] = [];
  const copies = journals.length > 1 ? new Copies() : undefined;
  const nextTime = (cursor: JournalCursor | undefined): number => cursor?.waiting.at(-1)?.endedAt ?? Infinity;
  const putBack = async (cursor: JournalCursor): Promise<void> => {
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

/**
 * Finds lines that two journals share, as a file and its gzipped copy do. The journals are read in order of time and
 * copies have equal times, so only recent lines need to be remembered.
 */
class Copies {
  private recent = new Map<string, JournalCursor>();
  private older = new Map<string, JournalCursor>();

  has(entry: LoggedLine, journal: JournalCursor): boolean {
    const key = hash("sha256", JSON.stringify(entry), "binary");
    const owner = this.recent.get(key) ?? this.older.get(key) ?? journal;
    if (this.recent.size === REMEMBERED_LINES) [this.older, this.recent] = [this.recent, new Map()];
    this.recent.set(key, owner);
    return owner !== journal;
  }
}

/**
 * Yields a journal's lines in batches, none of them empty. If reading fails midway, the fault is recorded and the lines
 * read so far still count.
 */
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
