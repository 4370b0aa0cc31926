import { randomBytes } from "node:crypto";

import type { Writable } from "node:stream";
import { describe } from "./config/describe.ts";
import { Routes } from "./config/routes.ts";
import type { Config } from "./config/schema.ts";
import type { Ms } from "./core/policy.ts";
import { Gate } from "./gate/gate.ts";
import { Notes } from "./gate/notes.ts";
import type { Runtime } from "./gate/runtime.ts";
import { Budget } from "./http/budget.ts";
import { Listener } from "./http/listener.ts";
import { Upstream } from "./http/upstream.ts";
import { Journal } from "./journal/journal.ts";
import { Log } from "./journal/log.ts";
import { openStore } from "./store/open-store.ts";
import type { Store } from "./store/store.ts";

export interface Gateway {
  /** Where it listens, with the real port if `listen` asked for port 0. */
  readonly url: string;
  /** Stops accepting, lets writes in flight finish, and stores their outcomes. */
  close(): Promise<void>;
}

export interface Outputs {
  /** Default: standard output. */
  readonly journal?: Writable;
  /** Default: standard error. */
  readonly log?: Writable;
}

/** How long a shutdown waits for a store that is down. */
const LAST_SAVES: Ms = 5000;

/** Puts the parts together and starts them. */
export async function startGateway(
  config: Config,
  outputs: Outputs = {},
  quietStart = false,
): Promise<Gateway> {
  const log = new Log(outputs.log ?? process.stderr).holdBack(quietStart);
  const routes = new Routes(config);
  const upstream = new Upstream(config);
  const store = await openStore(config, (message) => log.warnOnce(message));
  const runtime = runtimeOn(store, log);
  const gate = new Gate(runtime, config.maxWaiters);
  const journal = new Journal(outputs.journal ?? process.stdout, log);

  const release = async (): Promise<void> => {
    const unsaved = await gate.close(LAST_SAVES);
    if (unsaved > 0) log.warn(`${unsaved} outcomes could not be saved, so those writes count as unknown`);
    await store.close();
    journal.close();
  };

  try {
    const listener = new Listener(config, {
      routes,
      gate,
      notes: new Notes(runtime),
      upstream,
      budget: new Budget(config.maxBuffered),
      journal,
      log,
    });
    const url = await listener.listen();
    log.begin(describe(config, routes, url));
    let closing: Promise<void> | undefined;
    return { url, close: () => (closing ??= listener.drain().then(release)) };
  } catch (error) {
    await release();
    throw error;
  }
}

function runtimeOn(store: Store, log: Log): Runtime {
  const prefix = randomBytes(9).toString("base64url");
  let tokens = 0;
  return {
    store,
    token: () => prefix + (tokens++).toString(36),
    after: (delay, run) => {
      const timer = setTimeout(run, delay);
      return () => clearTimeout(timer);
    },
    storeFailed: (error) => log.warnRarely(`the store failed: ${error.message}`),
  };
}
