import type { Ms } from "../../engine/policy.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import type { Connection } from "./connection.ts";
import type { Range, Ranged, SortedSets } from "./lists.ts";
import { ADD, evaluate, RANGE } from "./scripts.ts";

export class RedisSets implements SortedSets {
  private readonly connection: Connection;
  private readonly prefix: string;

  constructor(connection: Connection, prefix: string) {
    this.connection = connection;
    this.prefix = prefix;
  }

  async add(set: string, members: readonly string[], until: Ms, deadline = this.soon()): Promise<void> {
    const args = [String(Math.ceil(until)), ...members];
    await this.connection.run(deadline, (link) => evaluate(link, ADD, [this.prefix + set], args));
  }

  async remove(set: string, members: readonly string[], deadline = this.soon()): Promise<void> {
    const name = this.prefix + set;
    await this.connection.run(deadline, (link) => link.send(name, ["ZREM", name, ...members]));
  }

  async range(set: string, { above, below, limit, descending, label = "" }: Range): Promise<Ranged> {
    const ends = descending ? [`(${below}`, `(${above}`, "REV"] : [`(${above}`, `(${below}`];
    const args = [label, String(limit), ...ends];
    const reply = await this.connection.run(this.soon(), (link) =>
      evaluate<Buffer[]>(link, RANGE, [this.prefix + set], args),
    );
    const [last, ...members] = reply.map(String);
    return { members, last: last || undefined };
  }

  size(set: string): Promise<number> {
    const name = this.prefix + set;
    return this.connection.run(this.soon(), (link) => link.send(name, ["ZCARD", name]));
  }

  private soon(): Ms {
    return this.connection.clock.now() + STORE_TIMEOUT;
  }
}
