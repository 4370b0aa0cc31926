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
 * How long after a reload a route's new writes are held back, if the reload changed how their keys are computed. In
 * that time, every worker gets the new settings, and claims under the old keys reach the store.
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
   * If a reload has just changed how this write's keys are computed, returns a short delay to await before the write is
   * claimed.
   */
  handoverFor({ method, target, route }: Request): Promise<void> | undefined {
    const { handover } = this;
    if (handover === undefined || route.mode !== "enforce") return undefined;
    // A request may arrive just before the reload, and its retry just after. Their keys differ, so both could be sent.
    // The retry waits for the first claim to reach the store, and then finds it under the old keys.
    return keyAlike(handover.from.find(method, target), route) ? undefined : handover.done;
  }
}
