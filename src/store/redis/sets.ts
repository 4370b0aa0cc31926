import type { Ms } from "../../core/policy.ts";
import type { Range, Sets } from "../store.ts";
import type { Connection } from "./connection.ts";
import { ADD, evaluate } from "./scripts.ts";

/** Sorted sets in which every score is 0, so that Redis orders the members by their bytes. */
export class RedisSets implements Sets {
  private readonly connection: Connection;
  private readonly prefix: string;

  constructor(connection: Connection, prefix: string) {
    this.connection = connection;
    this.prefix = prefix;
  }

  async add(set: string, members: readonly string[], until: Ms, deadline: Ms): Promise<void> {
    const args = [String(Math.ceil(until)), members.join(" ")];
    await this.connection.run(deadline, (link) => evaluate(link, ADD, [this.prefix + set], args));
  }

  async remove(set: string, members: readonly string[], deadline: Ms): Promise<void> {
    await this.send("ZREM", set, members, deadline);
  }

  async range(set: string, { above, below, limit, descending }: Range, deadline: Ms): Promise<string[]> {
    const ends = descending ? [`(${below}`, `(${above}`, "REV"] : [`(${above}`, `(${below}`];
    const members = await this.send<Buffer[]>(
      "ZRANGE",
      set,
      [...ends, "BYLEX", "LIMIT", "0", String(limit)],
      deadline,
    );
    return members.map(String);
  }

  size(set: string, deadline: Ms): Promise<number> {
    return this.send("ZCARD", set, [], deadline);
  }

  private send<T>(command: string, set: string, args: readonly string[], deadline: Ms): Promise<T> {
    const name = this.prefix + set;
    return this.connection.run(deadline, (link) => link.send<T>(name, [command, name, ...args]));
  }
}
