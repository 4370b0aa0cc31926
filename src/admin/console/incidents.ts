import type { Incident, Incidents, UnknownCount } from "../contract.ts";
import { call } from "./api.ts";
import { one } from "./dom.ts";
import { IncidentRow, type SeenIncident } from "./incident-row.ts";
import { Rows } from "./rows.ts";

const SHOWN = 20;
/** Grouping reads every unknown write, so while their number stays the same it is done only this often. */
const REGROUP_MS = 30_000;

/** The largest groups of unknown writes. */
export class IncidentList {
  readonly rows: Rows<SeenIncident>;
  private incidents: SeenIncident[] = [];
  private note = "";
  private grouped: { count: number; at: number } | undefined;

  constructor(show: (incident: Incident) => void, changed: () => void) {
    const ruled = (): void => {
      this.grouped = undefined;
      changed();
    };
    this.rows = new Rows(
      one("#incidents"),
      // An incident that goes on keeps its row, and so the keyboard's focus.
      ({ upstream, since }) => `${upstream} ${since}`,
      (incident, row) =>
        ((row as IncidentRow | undefined) ?? new IncidentRow(incident, show, ruled)).showing(incident),
    );
  }

  async load({ count }: UnknownCount): Promise<void> {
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

  private keep({ incidents, seen_at, complete }: Incidents): void {
    const groups = incidents.filter(({ count }) => count > 1).sort((a, b) => b.count - a.count);
    this.incidents = groups.slice(0, SHOWN).map((incident) => ({ ...incident, seen_at }));
    this.note =
      groups.length > SHOWN || !complete ? "There are more incidents: writegate writes list --incidents" : "";
  }
}
