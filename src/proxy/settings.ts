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

/**
 * If a reload changes how a route's keys are computed, the route's new writes wait until this long after the reload.
 * During the wait, every worker gets the new settings, and any claim under the old keys reaches the store. Without the
 * wait, a retry could miss the claim of its first request, and both would be sent.
 */
const HANDOVER: Ms = 250;

/** The parts of the proxy that a reload replaces. A request keeps the settings that were in force when it arrived. */
export class ProxySettings {
  readonly config: Config;
  readonly routes: Routes;
  readonly upstreams: Upstreams;
  readonly keyPair: KeyPair | undefined;
  /** How many requests are under way with these settings. */
  requests = 0;
  private handover: { readonly from: Routes; readonly done: Promise<void> } | undefined;

  /**
   * Throws a SettingsError if a certificate, or an environment variable that a probe needs, cannot be used. The
   * constructor opens no connection, so an instance that is never used can be dropped without closing it.
   */
  constructor(config: Config, routes: Routes) {
    checkProbeHeaders(routes);
    this.config = config;
    this.routes = routes;
    this.upstreams = new Upstreams(config, routes);
    this.keyPair = config.tls && readKeyPair("tls", config.tls);
  }

  /**
   * Sends a request of the gateway's own, such as a probe. A reload may abort it: the old settings' connections are
   * closed as soon as no caller is using them.
   */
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
   * Returns a promise to await before claiming, if a reload has just changed how this write's keys are computed. An
   * equal request from before the reload may still be under way with the old keys. The two requests would claim
   * different keys, and both would be sent. So the new request waits long enough for the earlier request's claim to
   * reach the store, where the new request can find it.
   */
  handoverFor({ method, target, route }: Request): Promise<void> | undefined {
    const { handover } = this;
    if (handover === undefined || route.mode !== "enforce") return undefined;
    return keyAlike(handover.from.find(method, target), route) ? undefined : handover.done;
  }
}
