import type { LoggedRequest } from "./attempt.ts";
import type { Pair } from "./case.ts";
import { compareIds, type RecordId, recordIdOf } from "./record-id.ts";
import type { Fate } from "./tally.ts";

/** What the API did with one duplicate. */
export interface JudgedDuplicate {
  readonly attempt: LoggedRequest;
  readonly fate: Fate;
  /** With a second record. */
  readonly pair: Pair | undefined;
}

/** The ids by which one write is known so far. */
export class KnownIds {
  first: RecordId | undefined;
  private readonly byName = new Map<string, RecordId>();

  add(id: RecordId | undefined): void {
    this.first ??= id;
    if (id && !this.byName.has(id.name)) this.byName.set(id.name, id);
  }

  compare(id: RecordId | undefined): "same" | "different" | undefined {
    const known = id && (this.byName.get(id.name) ?? this.first);
    return known && compareIds(known, id);
  }
}

/** The duplicates among the attempts at one write, which are in order of their start. */
export function duplicatesIn(attempts: readonly LoggedRequest[]): JudgedDuplicate[] {
  const originals = attempts.filter(({ role }) => role === "original");
  const ids = new KnownIds();
  for (const { entry } of originals) ids.add(recordIdOf(entry));
  let applied = originals.some(({ heard }) => heard === "accepted");
  const duplicates: JudgedDuplicate[] = [];
  for (const attempt of attempts) {
    const { role, heard, entry } = attempt;
    // The first's own line says more of its id than `first_id` does.
    if (!applied && entry.firstId !== undefined) ids.add(recordIdOf(entry, entry.firstId));
    applied ||= entry.firstId !== undefined;
    const id = recordIdOf(entry);
    if (role === "duplicate" || (role === "unjudged" && applied)) {
      const fate = fateOf(attempt, ids.compare(id), applied);
      const pair =
        fate === "secondRecord" && ids.first && id ? ([ids.first.json, id.json] as const) : undefined;
      duplicates.push({ attempt, fate, pair });
    }
    ids.add(id);
    applied ||= heard === "accepted";
  }
  return duplicates;
}

/** `applied` says that the API accepted another attempt. */
function fateOf(
  { heard, addressed }: LoggedRequest,
  id: "same" | "different" | undefined,
  applied: boolean,
): Fate {
  // The gateway's own answer never has a new id, so such a line was observed, though it does not say so.
  if (id === "different") return "secondRecord";
  if (heard === "unasked") return "stopped";
  if (heard === "refused") return "refused";
  if (heard === "nothing") return "inconclusive";
  if (id === "same") return "sameId";
  // If the first attempt's outcome is unknown, this one may have made the only record.
  if (!applied) return "inconclusive";
  return addressed ? "sameId" : "acceptedWithoutId";
}

/** One caller's attempts, in order of their start, by the write that the engine took each for. */
export function writesIn(attempts: readonly LoggedRequest[]): Iterable<LoggedRequest[]> {
  const sent = attempts.filter(({ role }) => role !== "duplicate");
  const known = new Set(sent.map(({ write }) => write));
  const writes = new Map<string, LoggedRequest[]>();
  let latest = sent[0]?.write;
  for (const attempt of attempts) {
    if (attempt.role !== "duplicate") latest = attempt.write;
    // A line without `minted` may name its own request id, and not that of the write that it met.
    const stray = attempt.entry.minted === undefined && !known.has(attempt.write);
    const write = (stray && latest) || attempt.write;
    if (!writes.get(write)?.push(attempt)) writes.set(write, [attempt]);
  }
  return writes.values();
}
