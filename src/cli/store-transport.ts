import { constants, createWriteStream, existsSync, openSync, statSync } from "node:fs";
import type { Writable } from "node:stream";
import Fastify from "fastify";
import { api } from "../admin/api.ts";
import { TrustAdmin } from "../admin/trust.ts";
import { routesOfKeying } from "../config/keying.ts";
import { loadSettings } from "../config/load.ts";
import { Registry } from "../config/registry.ts";
import { Routes } from "../config/routes.ts";
import type { Config } from "../config/schema.ts";
import { Notes } from "../engine/notes.ts";
import { systemRuntime } from "../engine/runtime.ts";
import { shareSecret } from "../engine/store-secret.ts";
import { WriteAdmin } from "../engine/write-admin.ts";
import { Journal } from "../journal/journal.ts";
import { Log } from "../journal/log.ts";
import { openStore } from "../store/open-store.ts";
import { AdminError, type Transport } from "./admin-transport.ts";

/**
 * The journal's `operator` field normally holds the name of the operator's token. A command that opens the store
 * directly uses no token, so its rulings get this value instead.
 */
const NO_TOKEN = "--store";

/** A placeholder, because valid settings need an upstream. Nothing is ever sent to it. */
const NO_UPSTREAM = "http://upstream.invalid";

/** Runs the admin API inside this process, on a store that already exists. No port is opened. */
export async function storeTransport(
  address: string | undefined,
  file: string | undefined,
): Promise<Transport> {
  // A dummy token is set, because a settings file that has `admin.listen` is invalid without one. No listener is
  // opened, so the token is never used.
  const env = {
    ...process.env,
    WRITEGATE_ADMIN_LISTEN: undefined,
    WRITEGATE_ADMIN_TOKENS: undefined,
    WRITEGATE_ADMIN_TOKEN: "unused",
  };
  const config = loadSettings({ store: address, upstream: NO_UPSTREAM }, env, file);
  const path = typeof config.store === "string" ? config.store : undefined;
  // A missing or empty file is refused, because opening it would create a new, empty store there.
  if (path !== undefined && !(existsSync(path) && statSync(path).size > 0))
    throw new AdminError(`there is no store at ${path}`);

  const log = new Log(process.stderr);
  const runtime = systemRuntime(() => undefined);
  const journalFile = path === undefined ? undefined : appendingTo(`${path}.journal`);
  const journal = new Journal(journalFile ?? process.stderr, log);
  const store = await openStore(
    // A gateway refuses to use a store whose configuration can lose data, because a lost record could let a duplicate
    // write through. This command sends no writes to the API, so it skips that check.
    { ...config, storeMayForget: true },
    (message) => log.warnOnce(message),
    (message) => log.info(message),
  );
  const stopSharing = await shareSecret(journal.pseudonyms, store, runtime);
  const routes = (!file && (await notedRoutes(new Registry(store, runtime), config))) || new Routes(config);
  const writeAdmin = new WriteAdmin(store, runtime, (facts) => routes.of(facts));
  const app = Fastify().register(api, {
    operatorWith: () => NO_TOKEN,
    writeAdmin,
    trustAdmin: new TrustAdmin(new Notes(store, runtime), routes),
    routes,
    journal,
    runtime,
    log,
  });
  return {
    async send({ method, path, headers, body }) {
      const reply = await app.inject({ method, url: `/${path}`, headers, body });
      return { status: reply.statusCode, text: reply.body };
    },
    async close() {
      stopSharing();
      await store.close();
      journal.close();
      journalFile?.end();
    },
  };
}

/**
 * Returns the routes that a gateway most recently saved in the store. A command that has no settings file needs them,
 * because the journal line for a ruling includes the `protocol` of the write's route.
 */
async function notedRoutes(registry: Registry, config: Config): Promise<Routes | undefined> {
  const [latest] = (await registry.list()) ?? [];
  const keying = latest && (await registry.settingsOf(latest.id));
  return keying ? routesOfKeying(keying, config) : undefined;
}

/**
 * Opens the journal file for appending, or returns undefined if it does not exist. This is done before any ruling, so
 * that an unwritable journal stops the command before it has changed anything.
 */
function appendingTo(file: string): Writable | undefined {
  let descriptor: number;
  try {
    descriptor = openSync(file, constants.O_WRONLY | constants.O_APPEND);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") return undefined;
    throw new AdminError(`cannot write the journal: ${message}`);
  }
  return createWriteStream(file, { fd: descriptor });
}
