import { idAsJson, type RuledOutcome, resolution, type WriteItem } from "../contract.ts";
import { call, wasRejected } from "./api.ts";
import { button, element, moment } from "./dom.ts";
import { DecisionRow } from "./row.ts";

/**
 * The row that shows one attempt of a write. A ruling made from this row includes that attempt's `sent_at`, and the
 * gateway refuses the ruling if the write has been sent again since. So the operator cannot settle an attempt that they
 * have not seen.
 */
export class WriteRow extends DecisionRow {
  private readonly item: WriteItem;
  private readonly changed: () => void;

  constructor(item: WriteItem, changed: () => void) {
    const controls = element("div", "controls");
    super(item.sent_at, cellsOf(item), controls);
    this.item = item;
    this.changed = changed;
    if (item.outcome !== "unknown" && item.confirmed_by !== "operator") return;

    const id = Object.assign(element("input", "id"), {
      placeholder: "The API's id",
      ariaLabel: "The API's id",
    });
    const withId = (): void => {
      if (id.value.trim()) void this.resolve("applied", id.value.trim());
      else this.tell("doubt", "Type the API's id first.");
    };
    id.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && withId());
    if (item.outcome === "applied")
      controls.append(id, button(item.id_json ? "Correct the id" : "Add the id", withId));
    else
      controls.append(
        id,
        button("Applied", () => this.resolve("applied", id.value.trim()), "primary"),
        button("Not applied", () => this.resolve("not-applied", "")),
      );
  }

  override async verify(): Promise<void> {
    const { write, sent_at, outcome, id_json } = this.item;
    const now = await call<WriteItem>(`writes/${write}`).catch((error: Error) => error);
    if (!this.isOpen) return;
    if (wasRejected(now, "write_not_found"))
      this.finish("doubt", "This write has been settled as not applied, or forgotten.");
    else if (now instanceof Error) return;
    else if (now.sent_at !== sent_at) this.finish("doubt", "This write has been sent again since.");
    else if (now.outcome !== outcome || now.id_json !== id_json)
      this.finish("doubt", `This write is now ${stateOf(now)}.`);
  }

  private async resolve(outcome: RuledOutcome, typedId: string): Promise<void> {
    const { write, sent_at, operation, resource, request_id } = this.item;
    const effect =
      outcome === "applied" ? "Retries will not be sent." : "The next retry will be sent to the API.";
    const question = `Record this write as ${claimOf(outcome, typedId)}? ${effect}`;
    if (!confirm(`${question}\n\n${operation} ${resource} (${request_id})`)) return;
    const body = resolution({ outcome, sent_at, correct: this.item.outcome === "applied" }, typedId);
    await this.decide(async () => {
      try {
        await call(`writes/${write}/resolve`, body);
        this.finish("good", `Recorded as ${claimOf(outcome, typedId)}.`);
      } catch (error) {
        const refusal = `Not recorded. ${(error as Error).message}`;
        if (wasRejected(error, "attempt_changed", "already_applied", "write_not_found"))
          this.finish("fault", refusal);
        else if (wasRejected(error)) this.tell("fault", refusal);
        else {
          this.tell("doubt", "No answer came, so this may have been recorded. Checking…");
          this.recheck = () => this.findOut(outcome, typedId);
        }
      }
    });
    this.changed();
  }

  /**
   * Called after the console has sent a ruling and got no answer. It fetches the write to see whether the ruling was
   * recorded. If the write is unchanged, the ruling may still be on its way, so the check is repeated at the next
   * refresh.
   */
  private async findOut(outcome: RuledOutcome, typedId: string): Promise<void> {
    const { item, recheck } = this;
    const now = await call<WriteItem>(`writes/${item.write}`).catch((error: Error) => error);
    if (this.recheck !== recheck) return;
    const recorded = `Recorded as ${claimOf(outcome, typedId)}.`;
    if (now instanceof Error) {
      if (!wasRejected(now, "write_not_found")) return;
      if (outcome === "not-applied") this.finish("good", recorded);
      else this.finish("fault", `Not recorded. ${now.message}`);
    } else if (now.sent_at !== item.sent_at) this.finish("doubt", "This write has been sent again since.");
    else if (
      outcome === "applied" &&
      now.outcome === "applied" &&
      now.id_json === (typedId ? idAsJson(typedId) : null)
    )
      this.finish("good", recorded);
    else if (now.outcome === item.outcome && now.id_json === item.id_json)
      this.tell("doubt", "No answer came, and nothing is recorded so far. It is safe to decide again.");
    else this.finish("fault", `Not recorded. This write is now ${stateOf(now)}.`);
  }
}

function claimOf(outcome: RuledOutcome, typedId: string): string {
  if (outcome === "not-applied") return "not applied";
  return `applied, ${typedId ? `with the id ${idAsJson(typedId)}` : "with no id"}`;
}

function stateOf({ outcome, id_json: id }: WriteItem): string {
  return outcome === "applied" ? `applied, ${id ? `id ${id}` : "no id"}` : outcome;
}

function cellsOf(item: WriteItem): HTMLElement[] {
  const { outcome, layer, cause, sent_at: dateTime } = item;
  const request = element(
    "div",
    "",
    element("code", "", `${item.operation} ${item.resource}`),
    element("span", "faint", ` by\u00a0${item.caller}`),
    element("div", "faint", element("code", "", item.request_id)),
  );
  request.title = `${item.write}\n${item.content_key}`;
  const state = element(
    "div",
    "",
    element("div", `outcome ${outcome}`, layer ? `${layer}: ${cause}` : stateOf(item)),
    element("div", "faint", `sent ${moment(dateTime)} · `, Object.assign(element("time", ""), { dateTime })),
  );
  return [request, state];
}
