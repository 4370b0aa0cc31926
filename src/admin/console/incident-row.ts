import { type Incident, type Incidents, plural, type RuledOutcome, type Settled } from "../contract.ts";
import { call, wasRejected } from "./api.ts";
import { button, element, fill, moment, span } from "./dom.ts";
import { DecisionRow } from "./row.ts";

/** An incident as it was at `seen_at`. A ruling on the incident does not affect writes that became unknown later. */
export type SeenIncident = Incident & Pick<Incidents, "seen_at"> & { readonly rowKey: string };

/** The admin API's filters for an incident, or for the part of it that the operator has picked. */
export interface IncidentFilter extends Pick<Incident, "upstream" | "since" | "until"> {
  readonly route: string | undefined;
  readonly except_cause: readonly string[];
}

export function queryOf({ upstream, since, until, route, except_cause }: IncidentFilter): URLSearchParams {
  const query = new URLSearchParams({ upstream, since, until, ...(route && { route }) });
  for (const cause of except_cause) query.append("except_cause", cause);
  return query;
}

export class IncidentRow extends DecisionRow {
  private incident: SeenIncident;
  private readonly changed: () => void;
  private readonly cells: readonly HTMLElement[];
  private readonly routes = Object.assign(element("select", "", new Option("All routes", "")), {
    ariaLabel: "Routes to settle",
  });
  private readonly causes = Object.assign(element("div", "causes"), {
    role: "group",
    ariaLabel: "Causes to settle",
  });

  constructor(incident: SeenIncident, show: (filter: IncidentFilter) => void, changed: () => void) {
    const [controls, ...cells] = ["choices", "", ""].map((className) => element("div", className));
    super(incident.until, cells, controls);
    this.incident = incident;
    this.changed = changed;
    this.cells = cells;
    const buttons = [
      button("Show them", () => show(this.filter)),
      button("All applied", () => this.resolve("applied")),
      button("None applied", () => this.resolve("not-applied")),
    ];
    controls.append(this.routes, this.causes, element("div", "controls", ...buttons));
  }

  /** Updates the row to the incident as it is now. */
  showing(incident: SeenIncident): this {
    if (!this.isOpen) return this;
    this.incident = incident;
    for (const [at, cell] of cellsOf(incident).entries()) fill(this.cells[at], ...cell);
    this.offerRoutes(incident.routes.map(({ name }) => name));
    this.offerCauses(incident.causes.map(({ name }) => name));
    return this;
  }

  override async verify(): Promise<void> {
    this.close();
  }

  /**
   * Updates the menu in which the operator limits a ruling to one route. The selected route stays in the menu even if
   * it has no unknown writes left. If it were removed, the menu would fall back to "All routes" without the operator
   * noticing.
   */
  private offerRoutes(names: readonly string[]): void {
    const { routes } = this;
    for (const option of [...routes.options].slice(1))
      if (!option.selected && !names.includes(option.value)) option.remove();
    const offered = [...routes.options].map(({ value }) => value);
    routes.append(...names.filter((name) => !offered.includes(name)).map((name) => new Option(name, name)));
    routes.hidden = routes.length <= 2 && routes.value === "";
  }

  /**
   * Shows one checkbox for each cause of the row's unknown writes, such as a timeout. The operator unticks a cause to
   * leave its writes out of the ruling.
   */
  private offerCauses(names: readonly string[]): void {
    // An unticked checkbox is never removed. If it were, the next write with that cause would bring it back ticked, and
    // undo the operator's choice.
    for (const box of this.boxes) if (box.checked && !names.includes(box.value)) box.parentElement?.remove();
    for (const value of names.filter((name) => !this.boxes.some((box) => box.value === name))) {
      const box = Object.assign(element("input", ""), { type: "checkbox", checked: true, value });
      this.causes.append(element("label", "", box, value));
    }
    this.causes.hidden = this.boxes.length === 1 && this.boxes[0].checked;
  }

  private get boxes(): HTMLInputElement[] {
    return [...this.causes.querySelectorAll("input")];
  }

  private get filter(): IncidentFilter {
    const { upstream, since, until } = this.incident;
    const except_cause = this.boxes.filter(({ checked }) => !checked).map(({ value }) => value);
    return { upstream, since, until, route: this.routes.value || undefined, except_cause };
  }

  private async resolve(outcome: RuledOutcome): Promise<void> {
    const { filter } = this;
    const { seen_at } = this.incident;
    await this.decide(async () => {
      this.tell("doubt", "");
      // The writes are counted with the same filters that the ruling will use, so the operator confirms an exact
      // number.
      const picked = await unknownIn(filter, seen_at).catch((error: Error) => error);
      if (picked instanceof Error) return this.tell("fault", `Not recorded. ${picked.message}`);
      if (picked.count === 0) return this.tell("doubt", "No unknown write has this route and these causes.");
      const effect =
        outcome === "applied"
          ? "Retries will not be sent."
          : "The next retry of each will be sent to the API.";
      const question = `Record ${plural(picked.count, "write")} as ${CLAIMS[outcome]}? ${effect}`;
      const scope = `${filter.route ?? `All routes of ${filter.upstream}`}\n${picked.causes.join(", ")}`;
      if (!confirm(`${question}\n\n${scope}`)) return;
      await this.settle({ ...filter, outcome, seen_at }, picked.count);
    });
    this.changed();
  }

  private async settle(
    ruling: IncidentFilter & { outcome: RuledOutcome; seen_at: string },
    expected: number,
  ): Promise<void> {
    let settled = 0;
    let cursor: string | undefined;
    try {
      do {
        const step = await call<Settled>("incidents/resolve", JSON.stringify({ ...ruling, cursor }));
        settled += step.settled;
        cursor = step.next ?? undefined;
        this.tell("doubt", `Recording… ${settled.toLocaleString("en")} so far.`);
      } while (cursor !== undefined);
      const rest = settled < expected ? " The others had been settled or sent again." : "";
      const result = `Recorded ${plural(settled, "write")} as ${CLAIMS[ruling.outcome]}.${rest}`;
      this.tell(settled > 0 ? "good" : "fault", result);
    } catch (error) {
      if (wasRejected(error))
        return this.tell("fault", `Stopped after ${plural(settled, "write")}. ${error.message}`);
      this.tell("doubt", "No answer came, so some or all may have been recorded. Checking…");
      this.recheck = () => this.countLeft(ruling, ruling.seen_at);
    }
  }

  private async countLeft(filter: IncidentFilter, seenAt: string): Promise<void> {
    const { recheck } = this;
    const left = await unknownIn(filter, seenAt).catch(() => undefined);
    if (left === undefined || this.recheck !== recheck) return;
    if (left.count > 0)
      return this.tell(
        "doubt",
        `No answer came. Still unknown: ${plural(left.count, "write")}. It is safe to decide again.`,
      );
    this.recheck = undefined;
    this.tell("good", "None of these writes is unknown any more.");
  }
}

const CLAIMS = { applied: "applied, with no id", "not-applied": "not applied" };

async function unknownIn(
  filter: IncidentFilter,
  seenAt: string,
): Promise<{ count: number; causes: string[] }> {
  const query = queryOf(filter);
  query.set("seen_at", seenAt);
  const { incidents } = await call<Incidents>(`incidents?${query}`);
  return {
    count: incidents.reduce((sum, { count }) => sum + count, 0),
    causes: [...new Set(incidents.flatMap(({ causes }) => causes.map(({ name }) => name)))],
  };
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
