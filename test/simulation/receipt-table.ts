/** The table of receipts in the API's database. A transaction holds its receipt from the insert to the commit. */
export class ReceiptTable {
  /** For each id: "voided", or what the transaction that holds it will have committed. */
  rows = new Map();
  requests = new Map();

  constructor(world) {
    this.world = world;
  }

  /** Runs a handler's transaction. Undefined if it fails because its receipt has been voided. */
  async transact(receipt, work, commit) {
    const { scheduler } = this.world;
    const before = work * scheduler.random();
    await scheduler.sleep(before);
    if (this.rows.has(receipt)) return void this.world.auditor.count("voided attempt stopped");
    if (this.ofWrite(receipt)) return void this.world.auditor.count("second attempt stopped");
    const row = { committed: scheduler.sleep(work - before).then(() => (row.id = commit())) };
    this.rows.set(receipt, row);
    return row.committed;
  }

  /** The receipt of any attempt of the same write. The last part of an id is the write's key. */
  ofWrite(receipt) {
    const key = receipt.slice(receipt.lastIndexOf("."));
    return [...this.rows].find(([id, row]) => row !== "voided" && id.endsWith(key))?.[1];
  }

  /** As one gateway reaches it. */
  viewOf(gateway) {
    const { world, rows } = this;
    const { scheduler, history, auditor } = world;
    const query = (run) =>
      gateway
        .hears(
          scheduler.sleep(scheduler.between(1, 10)).then(async () => {
            const result = world.strikes("failed probe") ? "failed" : await run();
            return world.strikes("failed probe") ? "failed" : result;
          }),
        )
        .then((result) =>
          result === "failed" ? Promise.reject(new world.code.StoreError("no database")) : result,
        );
    const find = (receipt) => {
      const id = this.ofWrite(receipt)?.id;
      if (id === undefined) return rows.get(receipt) === "voided" ? "voided" : "missing";
      auditor.count("receipt found");
      history.disclosed(id);
      return { id };
    };
    const fence = async (receipt) => {
      await rows.get(receipt)?.committed;
      if (this.ofWrite(receipt)?.id !== undefined) return find(receipt);
      rows.set(receipt, "voided");
      const request = this.requests.get(receipt);
      if (request) request.isVoided = true;
      return "voided";
    };
    return {
      void: (receipt) => query(() => fence(receipt)),
      find: (receipt) => query(() => find(receipt)),
      mistakesAmong: (receipts) =>
        query(
          () =>
            new Map(
              receipts
                .filter((receipt) => this.ofWrite(receipt)?.id === undefined)
                .map((id) => [id, "missing"]),
            ),
        ),
    };
  }
}
