import type { Route } from "../config/routes.ts";
import type { Log } from "../journal/log.ts";
import type { Ledger } from "./mcp/ledger.ts";
import { Mcp } from "./mcp/mcp.ts";
import type { Cache, Protocol } from "./protocol.ts";
import { Rest } from "./rest/rest.ts";

/** Gives each route its protocol. GraphQL's parser is large, so it is loaded only if a route needs it. */
export class Protocols {
  readonly mcp: Mcp;
  private readonly cache: Cache;
  private readonly loaded: Partial<Record<Route["protocol"], Protocol>>;

  constructor(cache: Cache, ledger: Ledger, log: Log) {
    this.cache = cache;
    this.mcp = new Mcp(cache, ledger, log);
    this.loaded = { http: new Rest(log), mcp: this.mcp };
  }

  /** To be awaited before `of` is asked about one of these routes. */
  async loadFor(routes: readonly Route[]): Promise<void> {
    if (this.loaded.graphql || !routes.some(({ protocol }) => protocol === "graphql")) return;
    const { Graphql } = await import("./graphql/graphql.ts");
    this.loaded.graphql ??= new Graphql(this.cache);
  }

  of({ protocol }: Route): Protocol {
    return this.loaded[protocol] as Protocol;
  }
}
