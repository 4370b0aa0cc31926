import { SettingsError } from "../config/parse.ts";
import type { UpstreamSettings } from "../config/route.ts";
import type { Routes } from "../config/routes.ts";
import type { Config } from "../config/schema.ts";
import { connectorFor } from "./connector.ts";
import { Upstream } from "./upstream.ts";

/** The upstream APIs of one configuration. Each API has its own connections. */
export class Upstreams {
  private readonly byId = new Map<string, Upstream>();

  /** Throws a SettingsError if the certificates cannot be used. It opens no connection yet. */
  constructor(config: Config, routes: Routes) {
    const all = routes.all();
    if (config.upstreamTls && !all.some(({ upstream }) => upstream.protocol === "https:"))
      throw new SettingsError("upstreamTls: a client certificate needs an https upstream");
    for (const { upstreamId, upstream } of all) {
      if (!this.byId.has(upstreamId))
        this.byId.set(upstreamId, new Upstream(upstream, config.upstreamKeepAlive, connectorFor(config)));
    }
  }

  of({ upstreamId }: UpstreamSettings): Upstream {
    return this.byId.get(upstreamId) as Upstream;
  }

  /** Closes the connections to every API, and aborts the requests that are still under way. */
  async close(): Promise<void> {
    await Promise.all(Array.from(this.byId.values(), (upstream) => upstream.close()));
  }
}
