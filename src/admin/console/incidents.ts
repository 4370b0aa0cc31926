import type { Incident, Incidents, UnknownBacklog } from "../contract.ts";
import { call } from "./api.ts";
import { one } from "./dom.ts";
import { type IncidentFilter, IncidentRow, type SeenIncident } from "./incident-row.ts";
import { RowList } from "./rows.ts";

const SHOWN = 20;
/**
 * How long the console waits before it fetches the incidents again. Fetching them is costly, because the gateway must
 * read every unknown write to group them. The console fetches sooner if the number of unknown writes has changed.
 */
const REGROUP_MS = 30_000;

/** The console's list of incidents. It shows the largest ones, and leaves out those with only one write. */
export class IncidentList {
  readonly rows: RowList<SeenIncident>;
  private incidents: SeenIncident[] = [];
  private note = "";
  private rowsMade = 0;
  private grouped: { count: number; at: number } | undefined;

  constructor(show: (filter: IncidentFilter) => void, changed: () => void) {
    const ruled = (): void => {
      this.grouped = undefined;
      changed();
    };
    this.rows = new RowList(
      one("#incidents"),
      ({ rowKey }) => rowKey,
      (incident, row) =>
        ((row as IncidentRow | undefined) ?? new IncidentRow(incident, show, ruled)).showing(incident),
    );
  }

  async load({ count }: UnknownBacklog): Promise<void> {
    if (this.grouped?.count === count && Date.now() < this.grouped.at + REGROUP_MS) return;
    const grouped = { count, at: Date.now() };
    this.grouped = grouped;
    const found = await call<Incidents>("incidents").catch(() => undefined);
    if (this.grouped !== grouped) return;
    if (found === undefined) this.grouped = undefined;
    else this.keep(found);
  }

  draw(): void {
    this.rows.draw(this.incidents);
    one("#incidents-note").textContent = this.note;
  }

  /**
   * Hides the controls of incidents that the gateway no longer reports. Their rows may stay on the page to show the
   * result of a ruling.
   */
  closeEnded(): Promise<void> {
    return this.rows.verifyBeyond(this.incidents);
  }

  private keep({ incidents, seen_at, complete }: Incidents): void {
    const groups = incidents.filter(({ count }) => count > 1).sort((a, b) => b.count - a.count);
    // An incident has no id, and its start and end move as writes join it or are settled. So to find an incident's
    // existing row, look in the previous list for an incident that has the same upstream and overlaps it in time.
    const earlier = new Set(this.incidents);
    this.incidents = groups.slice(0, SHOWN).map((incident) => {
      const same = [...earlier].find((other) => overlap(incident, other));
      if (same) earlier.delete(same);
      return { ...incident, seen_at, rowKey: same?.rowKey ?? String(this.rowsMade++) };
    });
    this.note =
      groups.length > SHOWN || !complete ? "There are more incidents: writegate writes list --incidents" : "";
  }
}

function overlap(a: Incident, b: Incident): boolean {
  return a.upstream === b.upstream && a.since <= b.until && b.since <= a.until;
}
