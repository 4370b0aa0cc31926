import type { Row } from "./row.ts";

/** Of the rows that are no longer listed and only show a result. */
const RESULTS_KEPT = 10;

/** A list whose rows outlast a refresh, and with them what has been typed and decided there. */
export class Rows<Item> {
  private readonly list: HTMLElement;
  private readonly keyOf: (item: Item) => string;
  /** It is given the row that the item has so far, if any. */
  private readonly rowOf: (item: Item, row: Row | undefined) => Row;
  private rows = new Map<string, Row>();

  constructor(list: HTMLElement, keyOf: (item: Item) => string, rowOf: Rows<Item>["rowOf"]) {
    this.list = list;
    this.keyOf = keyOf;
    this.rowOf = rowOf;
    list.addEventListener("dismiss", ({ target }) => this.drop((row) => row.element === target));
  }

  get isInUse(): boolean {
    return [...this.rows.values()].some((row) => row.isInUse);
  }

  lacks(items: readonly Item[]): boolean {
    return items.some((item) => !this.rows.has(this.keyOf(item)));
  }

  async verifyBeyond(items: readonly Item[]): Promise<void> {
    const listed = new Set(items.map(this.keyOf));
    const stale = [...this.rows].filter(([key, row]) => !listed.has(key) && row.isOpen && !row.recheck);
    await Promise.all(stale.map(([, row]) => row.verify()));
  }

  async recheck(): Promise<void> {
    await Promise.all([...this.rows.values()].map((row) => row.recheck?.()));
  }

  clear(): void {
    this.drop(() => true);
  }

  draw(items: readonly Item[]): void {
    const listed = new Map(items.map((item) => [this.keyOf(item), item]));
    const unlisted = [...this.rows].filter(([key]) => !listed.has(key)).map(([, row]) => row);
    const results = unlisted.filter((row) => row.hasResult).slice(-RESULTS_KEPT);
    this.drop((row) => unlisted.includes(row) && !results.includes(row) && !row.hasInput);
    for (const [key, item] of listed) this.rows.set(key, this.rowOf(item, this.rows.get(key)));

    const inOrder = [...this.rows.values()].sort((a, b) => b.time.localeCompare(a.time));
    // A row that is moved loses the focus, so only those that are out of place are.
    for (const [index, { element }] of inOrder.entries())
      if (this.list.children[index] !== element)
        this.list.insertBefore(element, this.list.children[index] ?? null);
  }

  private drop(test: (row: Row) => boolean): void {
    for (const [key, row] of this.rows) {
      if (!test(row)) continue;
      row.element.remove();
      this.rows.delete(key);
    }
  }
}
