import { HANDLE, idAsJson, resolution, type WriteItem, type WritePage } from "../contract.ts";
import { call } from "./api.ts";
import { element, fill, moment, one, span } from "./dom.ts";

const PAGE_SIZE = 10;

/** The queue of unknown writes, or what a search found. */
export class WriteList {
  private readonly list = one("#writes");
  private readonly changed: () => void;
  private find = "";
  /** The cursors that led to this page. */
  private cursors: string[] = [];
  private next: string | null = null;
  private latest = 0;
  /** A row is kept from one refresh to the next, and with it what has been typed there. */
  private rows = new Map<string, HTMLElement>();

  constructor(changed: () => void) {
    this.changed = changed;
    const input = one<HTMLInputElement>("#find");
    const turnTo = (cursors: string[]): void => {
      this.find = input.value.trim();
      this.cursors = cursors;
      tell("", "");
      changed();
    };
    one("#search").addEventListener("submit", (event) => {
      event.preventDefault();
      turnTo([]);
    });
    input.addEventListener("input", () => input.value === "" && turnTo([]));
    one("#older").addEventListener("click", () => this.next && turnTo([...this.cursors, this.next]));
    one("#newer").addEventListener("click", () => turnTo(this.cursors.slice(0, -1)));
  }

  async refresh(): Promise<void> {
    const turn = ++this.latest;
    const page = await this.fetchPage().catch((error: Error) => error);
    if (turn !== this.latest) return;
    const { writes, next } = page instanceof Error ? { writes: [], next: null } : page;
    this.next = next;
    // While the store is down, the rows stay, and so does what has been typed in them.
    if (!(page instanceof Error) || this.find) this.draw(writes);

    const none = this.find
      ? "No write has that request id, content key or id."
      : "No write is waiting to be settled.";
    const note =
      page instanceof Error ? page.message : this.cursors.length > 0 || next ? "None on this page." : none;
    Object.assign(one("#writes-empty"), { textContent: note, hidden: writes.length > 0 });
    fill(one("#writes-title"), this.find ? "Writes found" : "Unknown writes");
    one("#older").hidden = next === null;
    one("#newer").hidden = this.cursors.length === 0;
  }

  private async fetchPage(): Promise<WritePage> {
    const { find } = this;
    if (HANDLE.test(find)) return { writes: [await call(`writes/${find}`)], next: null };
    const query = new URLSearchParams(find ? { find } : { outcome: "unknown" });
    query.set("limit", String(PAGE_SIZE));
    for (const cursor of this.cursors.slice(-1)) query.set("cursor", cursor);
    return call(`writes?${query}`);
  }

  private draw(writes: readonly WriteItem[]): void {
    const rows = new Map<string, HTMLElement>();
    for (const item of writes) {
      const key = JSON.stringify(item);
      const row = this.rows.get(key) ?? this.rowOf(item);
      fill(row.querySelector("time") as HTMLElement, `${span(Date.now() - Date.parse(item.sent_at))} ago`);
      rows.set(key, row);
    }
    for (const [key, row] of this.rows) if (!rows.has(key)) row.remove();
    // A row that is moved loses the focus, so only those that are out of place are.
    for (const [index, row] of [...rows.values()].entries())
      if (this.list.children[index] !== row) this.list.insertBefore(row, this.list.children[index] ?? null);
    this.rows = rows;
  }

  private rowOf(item: WriteItem): HTMLElement {
    const { outcome, layer, cause, id_json: id } = item;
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
      element("div", `outcome ${outcome}`, layer ? `${layer}: ${cause}` : outcome),
      element("div", "faint", `sent ${moment(item.sent_at)} · `, element("time", "")),
    );
    const last = outcome === "unknown" ? this.formFor(item) : element("code", "", id && `id ${id}`);
    return element("li", "", request, state, last);
  }

  private formFor(item: WriteItem): HTMLElement {
    const id = Object.assign(element("input", ""), {
      placeholder: "The API's id",
      ariaLabel: "The API's id",
    });
    const notApplied = Object.assign(element("button", "", "Not applied"), { type: "button" });
    const form = element("form", "", id, element("button", "primary", "Applied"), notApplied);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const typed = id.value.trim();
      const claim = `applied, ${typed ? `with the id ${idAsJson(typed)}` : "with no id"}`;
      void this.resolve(item, resolution("applied", typed), claim, "Retries will not be sent.");
    });
    notApplied.addEventListener("click", () => {
      void this.resolve(
        item,
        resolution("not-applied"),
        "not applied",
        "The next retry will be sent to the API.",
      );
    });
    return form;
  }

  private async resolve(item: WriteItem, body: string, claim: string, effect: string): Promise<void> {
    const name = `${item.operation} ${item.resource} (${item.request_id})`;
    // New writes push the rows down, so a click can land on another than was meant.
    if (!confirm(`Record this write as ${claim}? ${effect}\n\n${name}`)) return;
    try {
      await call(`writes/${item.write}/resolve`, body);
      tell("good", `Recorded as ${claim}: ${name}`);
    } catch (error) {
      tell("fault", (error as Error).message);
    }
    this.changed();
  }
}

function tell(className: string, textContent: string): void {
  Object.assign(one("#writes-news"), { className, textContent });
}
