import { randomUUID } from "node:crypto";
import { constants, createWriteStream, existsSync, openSync, statSync } from "node:fs";
import type { Writable } from "node:stream";
import Fastify from "fastify";
import { api } from "../admin/api.ts";
import { routesOfKeying } from "../config/keying.ts";
import { loadSettings } from "../config/load.ts";
import { Registry } from "../config/registry.ts";
import { Routes } from "../config/routes.ts";
import type { Config } from "../config/schema.ts";
import { systemRuntime } from "../engine/runtime.ts";
import { shareSecret } from "../engine/store-secret.ts";
import { WriteAdmin } from "../engine/write-admin.ts";
import { Journal } from "../journal/journal.ts";
import { Log } from "../journal/log.ts";
import { openStore } from "../store/open-store.ts";
import { AdminError, type Transport } from "./admin-transport.ts";

/** The settings need one, and nothing is sent to it. */
const NO_UPSTREAM = "http://upstream.invalid";

/** The admin API in this process, on a store that is already there. It opens no port. */
export async function storeTransport(
  address: string | undefined,
  file: string | undefined,
): Promise<Transport> {
  const token = randomUUID();
  const env = { ...process.env, WRITEGATE_ADMIN_LISTEN: undefined, WRITEGATE_ADMIN_TOKEN: token };
  const config = loadSettings({ store: address, upstream: NO_UPSTREAM }, env, file);
  const path = typeof config.store === "string" ? config.store : undefined;
  // Opening a missing or empty file would make a store of it.
  if (path !== undefined && !(existsSync(path) && statSync(path).size > 0))
    throw new AdminError(`there is no store at ${path}`);

  const log = new Log(process.stderr);
  const runtime = systemRuntime(() => undefined);
  const journalFile = path === undefined ? undefined : appendingTo(`${path}.journal`);
  const journal = new Journal(journalFile ?? process.stderr, log);
  const store = await openStore(
    // An operator guards no write, and may need to see into just such a store.
    { ...config, storeMayForget: true },
    (message) => log.warnOnce(message),
    (message) => log.info(message),
  );
  const stopSharing = await shareSecret(journal.pseudonyms, store, runtime);
  const routes = (!file && (await notedRoutes(new Registry(store, runtime), config))) || new Routes(config);
  const writeAdmin = new WriteAdmin(store, runtime, (facts) => routes.of(facts));
  const app = Fastify().register(api, { token, writeAdmin, routes, journal, runtime, log });
  return {
    async send({ method, path, headers, body }) {
      const authorized = { ...headers, authorization: `Bearer ${token}` };
      const reply = await app.inject({ method, url: `/${path}`, headers: authorized, body });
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

/** What the latest gateway noted of its routes. A journal line takes its `protocol` from there. */
async function notedRoutes(registry: Registry, config: Config): Promise<Routes | undefined> {
  const [latest] = (await registry.list()) ?? [];
  const keying = latest && (await registry.settingsOf(latest.id));
  return keying ? routesOfKeying(keying, config) : undefined;
}

/** Undefined if there is no such file. It is opened at once, so that no ruling is made that it cannot take. */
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
