import type { BasicSettings, Route } from "./config/route.ts";
import type { Notes } from "./engine/notes.ts";
import type { Runtime } from "./engine/runtime.ts";
import type { Services } from "./flow/dependencies.ts";
import { Inspector } from "./http/body/inspector.ts";
import type { Channel, Request } from "./http/channel.ts";
import type { HttpServices } from "./http/exchange.ts";
import { Identifier } from "./http/identity/identifier.ts";
import type { Protocol, Protocols } from "./http/protocol.ts";
import { RouteReceipts } from "./http/receipts/routes.ts";
import { Rest } from "./http/rest/rest.ts";
import { Dispatcher } from "./mcp/dispatcher.ts";
import { Mcp } from "./mcp/http/mcp.ts";

/** Holds the handler of each protocol. GraphQL's parser is large, so it is loaded only if a route needs it. */
class RouteProtocols implements Protocols {
  private readonly mcp: Mcp;
  private readonly notes: Notes;
  private readonly loaded: Partial<Record<Route["protocol"], Protocol>>;

  constructor(services: Services) {
    this.notes = services.notes;
    this.mcp = new Mcp(new Dispatcher(services));
    this.loaded = { http: new Rest(services.log), mcp: this.mcp };
  }

  async loadFor(routes: readonly Route[]): Promise<void> {
    if (this.loaded.graphql || !routes.some(({ protocol }) => protocol === "graphql")) return;
    const { Graphql } = await import("./graphql/graphql.ts");
    this.loaded.graphql ??= new Graphql(this.notes);
  }

  resume(request: Request, channel: Channel): Promise<void> | undefined {
    return this.mcp.resume(request, channel);
  }

  of({ protocol }: BasicSettings): Protocol {
    return this.loaded[protocol] as Protocol;
  }
}

/**
 * Returns `services` extended with what only HTTP needs, such as the protocol handlers. On shutdown, call `close` on
 * the `inspector` and the `receipts` of the returned object.
 */
export async function withHttp(services: Services & { readonly runtime: Runtime }): Promise<HttpServices> {
  const protocols = new RouteProtocols(services);
  await protocols.loadFor(services.routes.all());
  const identifier = new Identifier(
    async (source) => (await import("./config/read-key-set.ts")).readKeySet(source),
    services.log,
  );
  const receipts = new RouteReceipts(services, services.runtime);
  return { ...services, receipts, protocols, identifier, inspector: new Inspector() };
}
