import type { Matches, Overview, WriteItem, WritePage } from "../contract.ts";
import { call, wasRejected } from "./api.ts";
import { fill, one, span } from "./dom.ts";
import { type IncidentFilter, queryOf } from "./incident-row.ts";
import { IncidentList } from "./incidents.ts";
import { RowList } from "./rows.ts";
import { WriteRow } from "./write-row.ts";

const PAGE_SIZE = 10;
const TYPING_PAUSE_MS = 200;
/**
 * A search scans thousands of writes, so it is not repeated at every refresh. It runs again after this time, or sooner
 * if the number of unknown writes has changed.
 */
const SEARCH_AGAIN_MS = 6000;

/** Which writes are listed. */
interface View {
  readonly prefix?: string;
  readonly incident?: IncidentFilter;
  /**
   * The cursors of the pages that the operator has turned to. The last cursor is that of the current page, and going
   * back one page removes it.
   */
  readonly cursors: readonly string[];
}

interface ShownWrites extends WritePage {
  readonly note: string;
  /** Set if these writes are the result of a search. */
  readonly search?: {
    /** The handles (store keys) of the writes that match the search text exactly. */
    readonly exact: readonly string[];
    /** When the search ran. */
    readonly at: number;
    /** The total number of unknown writes when the search ran. */
    readonly unknown: number | undefined;
  };
}

/** The console's list of writes. It shows the unknown writes and their incidents, or else the results of a search. */
export class WriteList {
  private readonly changed: () => void;
  private readonly rows: RowList<WriteItem>;
  private readonly incidents: IncidentList;
  private view: View = { cursors: [] };
  private shown: ShownWrites | undefined;
  private latest = 0;

  constructor(changed: () => void) {
    this.changed = changed;
    const ruled = (): void => {
      this.shown = undefined;
      changed();
    };
    this.rows = new RowList(
      one("#writes"),
      JSON.stringify,
      (item: WriteItem, row) => row ?? new WriteRow(item, ruled),
    );
    this.incidents = new IncidentList((incident) => this.turnTo({ incident, cursors: [] }), ruled);

    const input = one<HTMLInputElement>("#find");
    let typing: number | undefined;
    const search = (): void => {
      clearTimeout(typing);
      this.turnTo({ prefix: input.value.trim(), cursors: [] });
    };
    one("#search").addEventListener("submit", (event) => {
      event.preventDefault();
      search();
    });
    input.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(search, TYPING_PAUSE_MS);
    });
    one("#older").addEventListener("click", () => {
      const { view, shown } = this;
      if (shown?.next) this.turnTo({ ...view, cursors: [...view.cursors, shown.next] });
    });
    one("#newer").addEventListener("click", () =>
      this.turnTo({ ...this.view, cursors: this.view.cursors.slice(0, -1) }),
    );
    one("#every").addEventListener("click", () => this.turnTo({ cursors: [] }));
    one("#waiting").addEventListener("click", () => {
      this.incidents.draw();
      this.draw();
    });
  }

  async refresh({ unknown, awaited }: Partial<Overview> = {}): Promise<void> {
    const turn = ++this.latest;
    const { prefix } = this.view;
    const found = (typed: string): Promise<ShownWrites> =>
      this.shown && isFresh(this.shown, unknown?.count)
        ? readAgain(this.shown)
        : search(typed, unknown?.count);
    const loading = prefix ? found(prefix) : pageOf(this.view, Boolean(awaited?.count));
    const [shown] = await Promise.all([
      loading.catch((error: Error) => error),
      unknown && !prefix && this.incidents.load(unknown),
      this.rows.recheck(),
      this.incidents.rows.recheck(),
    ]);
    if (turn !== this.latest) return;
    // While the store is down, the rows stay, and so does what has been typed in them.
    if (shown instanceof Error) return fill(one("#writes-note"), shown.message);
    this.shown = shown;
    fill(one("#writes-note"), shown.note);
    // The incident list is not redrawn while the operator types in a write's row. That list is above the writes on the
    // page, so a change in its height would move the field that the operator is typing in.
    if (!one("#writes").querySelector("input:focus")) this.incidents.draw();
    if (this.rows.isInUse) one("#waiting").hidden = !this.rows.lacks(shown.writes);
    else this.draw();
    await Promise.all([this.rows.verifyBeyond(shown.writes), this.incidents.closeEnded()]);
  }

  private turnTo(view: View): void {
    const { prefix, incident } = view;
    this.view = view;
    this.shown = undefined;
    this.latest++;
    this.rows.clear();
    fill(one("#writes-title"), prefix ? "Writes found" : "Unknown writes");
    fill(
      one("#writes-scope"),
      incident ? `Only those of the incident at ${incident.route ?? incident.upstream}` : "",
    );
    one("#every").hidden = incident === undefined;
    one("#incident-list").hidden = Boolean(prefix);
    this.changed();
  }

  private draw(): void {
    if (this.shown === undefined) return;
    const { writes, search } = this.shown;
    this.rows.draw(writes, writes.filter(({ write }) => search?.exact.includes(write)).length);
    for (const time of one("#writes").querySelectorAll("time"))
      fill(time, `${span(Date.now() - Date.parse(time.dateTime))} ago`);
    one("#waiting").hidden = true;
    one("#older").hidden = this.shown.next === null;
    one("#newer").hidden = this.view.cursors.length === 0;
  }
}

async function pageOf({ incident, cursors }: View, someAreAwaited: boolean): Promise<ShownWrites> {
  const query = incident ? queryOf(incident) : new URLSearchParams();
  query.set("outcome", "unknown");
  query.set("limit", String(PAGE_SIZE));
  for (const cursor of cursors.slice(-1)) query.set("cursor", cursor);
  const page = await call<WritePage>(`writes?${query}`);
  const none =
    cursors.length > 0 || page.next || incident
      ? "None on this page."
      : someAreAwaited
        ? "None yet: the writes that timed out may still be answered."
        : "No write is waiting to be settled.";
  return { ...page, note: page.writes.length > 0 ? "" : none };
}

function isFresh({ search }: ShownWrites, unknown: number | undefined): boolean {
  return search !== undefined && search.unknown === unknown && Date.now() < search.at + SEARCH_AGAIN_MS;
}

async function readAgain(shown: ShownWrites): Promise<ShownWrites> {
  const read = ({ write }: WriteItem): Promise<WriteItem | []> =>
    call<WriteItem>(`writes/${write}`).catch((error) =>
      wasRejected(error, "write_not_found") ? [] : Promise.reject(error),
    );
  return { ...shown, writes: (await Promise.all(shown.writes.map(read))).flat() };
}

async function search(prefix: string, unknown: number | undefined): Promise<ShownWrites> {
  const { writes, exact, more, searched_all } = await call<Matches>(
    `search?${new URLSearchParams({ prefix })}`,
  );
  const notes = [
    writes.length === 0 && "Found no request id, content key, id or path that begins so.",
    more && "More writes match. Keep typing.",
    !more &&
      !searched_all &&
      "Only the latest writes were searched. For an earlier one, type its whole id or key.",
  ];
  const searched = { exact: writes.slice(0, exact).map(({ write }) => write), at: Date.now(), unknown };
  return { writes, next: null, note: notes.filter(Boolean).join(" "), search: searched };
}
