import { ANY } from "../engine/entry.ts";
import type { Ms } from "../engine/policy.ts";
import type { Runtime } from "../engine/runtime.ts";
import { STORE_TIMEOUT, type Store } from "../engine/store.ts";
import { StoreError } from "../engine/store-error.ts";

/**
 * The store's record of all gateways that share one upstream and one set of settings. It is stored as JSON, so renaming
 * a member would make existing records unreadable.
 */
export interface Registration {
  /** A hash of the upstream and the settings. The store keeps the settings themselves under `g:` plus this id. */
  readonly id: string;
  readonly api: string | undefined;
  /** A hash of the upstream's URL. `shownUpstream` is that URL with its credentials masked. */
  readonly upstream: string;
  readonly shownUpstream: string;
  readonly seenAt: Ms;
  /**
   * How long the gateways with this registration keep an applied write. Their writes may stay in the store until
   * `seenAt + retention`.
   */
  readonly retention: Ms;
  /** The gateway process that last reported itself as running. Undefined once a gateway has reported its shutdown. */
  readonly process: { readonly host: string; readonly pid: number } | undefined;
}

const LIST = "g:all";
const MAX_REGISTRATIONS = 64;
const LIFETIME: Ms = 400 * 86_400_000;

/**
 * Records which gateways use a store, or have used it. If the store fails, a method returns undefined without an error,
 * because the next write reports the failure anyway.
 */
export class Registry {
  private readonly store: Store;
  private readonly runtime: Runtime;

  constructor(store: Store, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  now(): Ms {
    return this.store.now();
  }

  /** Returns all registrations, the latest first, or undefined if the store cannot be read. */
  async list(): Promise<Registration[] | undefined> {
    const entries = await this.store.read([LIST], this.deadline()).catch(quietly);
    return entries && JSON.parse(entries[0]?.value ?? "[]");
  }

  /** Updates the list atomically. `change` is called again if another gateway has changed the list meanwhile. */
  async update(change: (list: Registration[]) => Registration[]): Promise<Registration[] | undefined> {
    const { store, runtime } = this;
    const deadline = this.deadline();
    try {
      let [entry] = await store.read([LIST], deadline);
      for (;;) {
        const list = change(JSON.parse(entry?.value ?? "[]")).slice(0, MAX_REGISTRATIONS);
        const next = {
          revision: runtime.token(),
          value: JSON.stringify(list),
          expiresAt: deadline + LIFETIME,
        };
        const conflict = await store.swap([{ key: LIST, expected: entry?.revision, next }], deadline);
        if (conflict === undefined) return list;
        entry = conflict.entry;
      }
    } catch (error) {
      return quietly(error);
    }
  }

  async settingsOf(id: string): Promise<object | undefined> {
    const [entry] = (await this.store.read([`g:${id}`], this.deadline()).catch(quietly)) ?? [];
    return entry && JSON.parse(entry.value);
  }

  async putSettings(id: string, settings: unknown): Promise<true | undefined> {
    const deadline = this.deadline();
    const next = {
      revision: this.runtime.token(),
      value: JSON.stringify(settings),
      expiresAt: deadline + LIFETIME,
    };
    return this.store.swap([{ key: `g:${id}`, expected: ANY, next }], deadline).then(() => true, quietly);
  }

  async hasWrites(): Promise<boolean | undefined> {
    return this.store.list({ limit: 1 }).then(({ writes }) => writes.length > 0, quietly);
  }

  /** Returns the time at which the oldest unknown write became unknown, or the current time if there is none. */
  async oldestUnknown(): Promise<Ms | undefined> {
    return this.store.countUnknown().then(({ oldestAge = 0 }) => this.now() - oldestAge, quietly);
  }

  private deadline(): Ms {
    return this.store.now() + STORE_TIMEOUT;
  }
}

function quietly(error: unknown): undefined {
  if (!(error instanceof StoreError)) throw error;
}
