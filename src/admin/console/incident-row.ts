import { type Incident, type Incidents, type Outcome, plural, type Settled } from "../contract.ts";
import { call, wasRefused } from "./api.ts";
import { button, element, fill, moment, span } from "./dom.ts";
import { Row } from "./row.ts";

/** An incident as it was at `seen_at`. A ruling on it reaches no write that became unknown later. */
export type SeenIncident = Incident & Pick<Incidents, "seen_at">;

export function selectionOf({ upstream, route, since, until }: Incident): Record<string, string> {
  return { upstream, since, until, ...(route !== null && { route }) };
}

export class IncidentRow extends Row {
  private incident: SeenIncident;
  private readonly changed: () => void;
  private readonly cells: readonly HTMLElement[];
  private readonly scope: HTMLSelectElement;

  constructor(incident: SeenIncident, show: (incident: Incident) => void, changed: () => void) {
    const [controls, ...cells] = ["controls", "", ""].map((className) => element("div", className));
    super(incident.until, cells, controls);
    this.incident = incident;
    this.changed = changed;
    this.cells = cells;
    this.scope = Object.assign(element("select", "", new Option("All routes", "")), {
      ariaLabel: "Routes to settle",
    });
    controls.append(
      this.scope,
      button("Show them", () => show(this.chosen)),
      button("All applied", () => this.resolve("applied")),
      button("None applied", () => this.resolve("not-applied")),
    );
  }

  /** Takes the incident as it is now. */
  showing(incident: SeenIncident): this {
    const { scope } = this;
    if (!this.isOpen) return this;
    this.incident = incident;
    for (const [at, cell] of cellsOf(incident).entries()) fill(this.cells[at], ...cell);
    const offered = [...scope.options].map(({ value }) => value);
    scope.append(
      ...incident.routes.filter(({ name }) => !offered.includes(name)).map(({ name }) => new Option(name)),
    );
    scope.hidden = scope.length <= 2;
    return this;
  }

  /** The incident, or the one route of it that has been picked. */
  private get chosen(): SeenIncident {
    const { incident, scope } = this;
    const route = scope.value;
    if (route === "") return incident;
    return { ...incident, route, count: incident.routes.find(({ name }) => name === route)?.count ?? 0 };
  }

  private async resolve(outcome: Outcome): Promise<void> {
    const incident = this.chosen;
    const { count, route, upstream, causes, seen_at } = incident;
    const claim = outcome === "applied" ? "applied, with no id" : "not applied";
    const effect =
      outcome === "applied" ? "Retries will not be sent." : "The next retry of each will be sent to the API.";
    if (
      !confirm(
        `Record ${plural(count, "write")} as ${claim}? ${effect}\n\n${route ?? `All routes of ${upstream}`}\n${namesIn(causes)}`,
      )
    )
      return;
    await this.decide(async () => {
      let settled = 0;
      let cursor: string | undefined;
      try {
        do {
          const ruling = { ...selectionOf(incident), outcome, seen_at, cursor };
          const step = await call<Settled>("incidents/resolve", JSON.stringify(ruling));
          settled += step.settled;
          cursor = step.next ?? undefined;
          this.tell("doubt", `Recording… ${settled.toLocaleString("en")} so far.`);
        } while (cursor !== undefined);
        const rest = settled < count ? " The others had been settled or sent again." : "";
        const result = [
          settled > 0 ? "good" : "fault",
          `Recorded ${plural(settled, "write")} as ${claim}.${rest}`,
        ] as const;
        if (count < this.incident.count) this.tell(...result);
        else this.finish(...result);
      } catch (error) {
        if (wasRefused(error))
          return this.tell("fault", `Stopped after ${plural(settled, "write")}. ${error.message}`);
        this.tell("doubt", "No answer came, so some or all may have been recorded. Checking…");
        this.recheck = () => this.countLeft();
      }
    });
    this.changed();
  }

  private async countLeft(): Promise<void> {
    const { recheck } = this;
    const query = new URLSearchParams(selectionOf(this.chosen));
    const now = await call<Incidents>(`incidents?${query}`).catch(() => undefined);
    if (now === undefined || this.recheck !== recheck) return;
    const left = now.incidents.reduce((sum, { count }) => sum + count, 0);
    if (left === 0) this.finish("good", "None of these writes is unknown any more.");
    else
      this.tell(
        "doubt",
        `No answer came. Still unknown: ${plural(left, "write")}. It is safe to decide again.`,
      );
  }
}

const NAMED = 3;

function namesIn(shares: Incident["routes"]): string {
  const named = shares
    .slice(0, NAMED)
    .map(({ name, count }) => (shares.length > 1 ? `${name} (${count})` : name));
  return named.join(", ") + (shares.length > NAMED ? " and others" : "");
}

function cellsOf({ count, upstream, routes, causes, since, until }: Incident): HTMLElement[][] {
  const length = span(Date.parse(until) - Date.parse(since));
  return [
    [
      element("strong", "", plural(count, "write")),
      element("span", "faint", ` to ${upstream}`),
      element("div", "", element("code", "", namesIn(routes))),
    ],
    [
      element("div", "outcome unknown", namesIn(causes)),
      element("div", "faint", `from ${moment(since)}, for ${length}`),
    ],
  ];
}
