import type { DecisionRow } from "./row.ts";

/**
 * After a ruling, the gateway no longer lists the write or incident, but its row stays on the page to show the result.
 * This is the maximum number of rows that stay for that reason.
 */
const RESULTS_KEPT = 10;

/** A list that reuses its rows when it is refreshed, so that typed text and the results of rulings stay on the page. */
export class RowList<Item> {
  private readonly list: HTMLElement;
  private readonly keyOf: (item: Item) => string;
  /** Makes or updates the row of an item. It is given the item's present row, if there is one. */
  private readonly rowOf: (item: Item, row: DecisionRow | undefined) => DecisionRow;
  private rows = new Map<string, DecisionRow>();

  constructor(list: HTMLElement, keyOf: (item: Item) => string, rowOf: RowList<Item>["rowOf"]) {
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

  /** Rows are sorted by time, except that the first `pinned` items stay on top. */
  draw(items: readonly Item[], pinned = 0): void {
    const listed = new Map(items.map((item) => [this.keyOf(item), item]));
    const unlisted = [...this.rows].filter(([key]) => !listed.has(key)).map(([, row]) => row);
    const results = unlisted.filter((row) => row.hasResult).slice(-RESULTS_KEPT);
    this.drop((row) => unlisted.includes(row) && !results.includes(row) && !row.hasInput);
    for (const [key, item] of listed) this.rows.set(key, this.rowOf(item, this.rows.get(key)));

    const onTop = new Set(items.slice(0, pinned).map((item) => this.rows.get(this.keyOf(item))));
    const inOrder = [...this.rows.values()].sort(
      (a, b) => Number(onTop.has(b)) - Number(onTop.has(a)) || b.time.localeCompare(a.time),
    );
    // Moving a row takes the focus from it, so only rows that are out of place are moved.
    for (const [index, { element }] of inOrder.entries())
      if (this.list.children[index] !== element)
        this.list.insertBefore(element, this.list.children[index] ?? null);
  }

  private drop(test: (row: DecisionRow) => boolean): void {
    for (const [key, row] of this.rows) {
      if (!test(row)) continue;
      row.element.remove();
      this.rows.delete(key);
    }
  }
}
