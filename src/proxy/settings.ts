import { setTimeout as sleep } from "node:timers/promises";
import { type KeyPair, readKeyPair } from "../config/key-pair.ts";
import { keyAlike } from "../config/key-schemes.ts";
import { checkProbeHeaders } from "../config/probe-headers.ts";
import type { UpstreamSettings } from "../config/route.ts";
import type { Routes } from "../config/routes.ts";
import type { Config } from "../config/schema.ts";
import type { Ms } from "../engine/policy.ts";
import type { Request, UpstreamCall, UpstreamRequest } from "../http/channel.ts";
import { Upstreams } from "./upstreams.ts";

/** Long enough for every worker to change over, and for the last claims under the old settings to be stored. */
const HANDOVER: Ms = 250;

/** All of the proxy that a reload replaces. A request keeps the one that it arrived under. */
export class ProxySettings {
  readonly config: Config;
  readonly routes: Routes;
  readonly upstreams: Upstreams;
  readonly keyPair: KeyPair | undefined;
  /** How many are under way. */
  requests = 0;
  private handover: { readonly from: Routes; readonly done: Promise<void> } | undefined;

  /** Throws a SettingsError if a certificate or a probe's variable cannot be used. It opens nothing, so it may be dropped unused. */
  constructor(config: Config, routes: Routes) {
    checkProbeHeaders(routes);
    this.config = config;
    this.routes = routes;
    this.upstreams = new Upstreams(config, routes);
    this.keyPair = config.tls && readKeyPair("tls", config.tls);
  }

  /** For a request that has no caller. It is broken off once these settings are no longer used. */
  send(route: UpstreamSettings, request: Omit<UpstreamRequest, "body">): UpstreamCall {
    return this.upstreams.of(route).send(request);
  }

  takeOverFrom({ routes }: ProxySettings): void {
    const done = sleep(HANDOVER).then(() => {
      this.handover = undefined;
    });
    this.handover = { from: routes, done };
  }

  /**
   * What a write must wait for before it claims. Two equal writes that were keyed by different settings
   * do not compete for one claim, so the later must be able to read the earlier.
   */
  handoverFor({ method, target, route }: Request): Promise<void> | undefined {
    const { handover } = this;
    if (handover === undefined || route.mode !== "enforce") return undefined;
    return keyAlike(handover.from.find(method, target), route) ? undefined : handover.done;
  }
}
