import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { shownUpstream } from "../../config/describe.ts";
import { readKeySet } from "../../config/read-key-set.ts";
import type { ReceiptsAddress } from "../../config/receipts.ts";
import type { Route } from "../../config/route.ts";
import { Routes } from "../../config/routes.ts";
import type { Config } from "../../config/schema.ts";
import { checkStoreKeys } from "../../config/store-keys.ts";
import { TIMEOUT } from "../../engine/outcome.ts";
import type { Ms } from "../../engine/policy.ts";
import { OLDER_FORMAT } from "../../engine/store-error.ts";
import { BALANCER_ERRORS } from "../../http/breaker.ts";
import { jwtRuleOf } from "../../http/identity/caller.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import { connectorFor } from "../../proxy/connector.ts";
import { Upstream } from "../../proxy/upstream.ts";
import { openStore } from "../../store/open-store.ts";
import { digest } from "../../util/digest.ts";

/**
 * A check of one thing that the gateway depends on. `run` returns what it found, or throws an error that says what is
 * wrong.
 */
export interface Check {
  readonly name: string;
  readonly subject: string;
  run(warn: (message: string) => void): Promise<string>;
}

const TIME_LIMIT: Ms = 5000;

export function checksFor(config: Config): Check[] {
  const { store } = config;
  return [
    {
      name: "store",
      subject: typeof store === "string" ? resolve(store) : store.shown,
      run: (warn) => checkStore(config, warn),
    },
    ...oneForEachUpstream(config).map((route) => ({
      name: "api",
      subject: shownUpstream(route),
      run: () => checkApi(config, route.upstream),
    })),
    ...config.routes.flatMap(({ receipts }) => (receipts ? [receiptsCheck(receipts)] : [])),
    ...keySourcesIn(config).map((source) => ({
      name: "jwks",
      subject: withoutQuery(source),
      run: () => checkKeys(source),
    })),
  ];
}

/** Checks the store. If it is an SQLite file that does not exist yet, a temporary file nearby is tested instead. */
async function checkStore(config: Config, warn: (message: string) => void): Promise<string> {
  if (typeof config.store !== "string" || existsSync(config.store))
    return exercise(config, warn).catch((error: Error) =>
      error.message.includes(OLDER_FORMAT) ? OLDER_FORMAT : Promise.reject(error),
    );
  // The check must not create the real SQLite file. That file would belong to whoever ran the check, and a gateway that
  // runs as another user could not open it.
  let parent = resolve(config.store);
  while (!existsSync(parent)) parent = dirname(parent);
  const folder = await mkdtemp(join(parent, ".writegate-check-")).catch((error: NodeJS.ErrnoException) => {
    throw new Error(`it cannot be made in ${parent} (${error.code})`);
  });
  try {
    await exercise({ ...config, store: join(folder, "writegate.db") }, warn);
    return "it is not there yet, and can be made";
  } finally {
    await rm(folder, { recursive: true });
  }
}

/**
 * Writes, reads and removes a test entry. Opening the store would prove too little, because that also succeeds while
 * Redis is down, or when the store is full or read-only.
 */
async function exercise(config: Config, warn: (message: string) => void): Promise<string> {
  const warnings = new Set<string>();
  const store = await openStore({ ...config, keepsFormat: true }, (message) => warnings.add(message));
  try {
    const revision = digest([randomUUID()]);
    const key = `k:${revision}`;
    const started = performance.now();
    const attempt = { sentAt: store.now(), requestId: revision, contentKey: "" };
    const deadline = attempt.sentAt + TIME_LIMIT;
    const next = { revision, value: "{}", expiresAt: deadline };
    // A store may do more for a claim than for other changes. Redis, for example, waits for its replicas. The test
    // entry is therefore written as a claim, so that the check fails whenever a real write would.
    await store.swap([{ key, expected: undefined, next }], deadline, { kind: "claim", key, attempt });
    const [entry] = await store.read([key], deadline);
    if (entry?.revision !== revision) throw new Error("it did not keep a test entry");
    const removal = { key, expected: revision, next: undefined };
    await store.swap([removal], deadline, { kind: "outcome", key, attempt });
    const ms = Math.round(performance.now() - started);
    for (const message of warnings) warn(message);
    await checkStoreKeys(store, config);
    return `wrote, read and removed a test entry in ${ms} ms`;
  } finally {
    await store.close();
  }
}

function receiptsCheck(address: ReceiptsAddress): Check {
  const run: Check["run"] = async (warn) => {
    const { PostgresReceipts } = await import("../../store/receipts/table.ts");
    const table = new PostgresReceipts(address);
    const warning = await table.tryOut().finally(() => table.close());
    if (warning) warn(warning);
    return "voided, read and removed a test receipt";
  };
  return { name: "receipts", subject: address.shown, run };
}

/** Returns one route for each distinct upstream, beginning with the gateway's default upstream. */
function oneForEachUpstream(config: Config): Route[] {
  const routes = new Routes(config);
  const all = [routes.unmatched("POST"), ...routes.all()];
  return [...new Map(all.map((route) => [route.upstreamId, route])).values()];
}

/**
 * Sends one GET without credentials. Any answer from the API itself shows that it is reachable, even a 401 or a 404.
 */
async function checkApi(config: Config, url: URL): Promise<string> {
  const upstream = new Upstream(url, 0, connectorFor(config));
  const call = upstream.send({ method: "GET", target: "/", headers: new HeaderList([]) });
  const timer = setTimeout(() => call.abort(TIMEOUT), TIME_LIMIT);
  const head = await call.head;
  const ms = Math.round(performance.now() - call.startedAt);
  clearTimeout(timer);
  await upstream.close();
  if ("sent" in head) {
    const hint = /CERT|SIGNATURE/.test(head.cause) ? ". For a private CA, set upstreamCa" : "";
    throw new Error(`${head.sent ? "no answer" : "no connection"} (${head.cause})${hint}`);
  }
  if (BALANCER_ERRORS.includes(head.status)) throw new Error(`a GET was answered with ${head.status}`);
  return `a GET was answered with ${head.status} in ${ms} ms`;
}

/**
 * Returns the URLs and files that hold JWT keys. Inline keys are left out, because parsing the settings has already
 * checked them.
 */
function keySourcesIn(config: Config): string[] {
  const sources = new Routes(config).all().map((route) => jwtRuleOf(route)?.jwks);
  return [...new Set(sources.filter((source) => typeof source === "string"))];
}

async function checkKeys(source: string): Promise<string> {
  const { keys } = await readKeySet(source).catch(({ message, code }: NodeJS.ErrnoException) => {
    throw new Error(message || code);
  });
  return `it has ${keys.length} ${keys.length === 1 ? "key" : "keys"}`;
}

/** Removes the query from a URL before it is printed, because a query may hold a credential. */
function withoutQuery(source: string): string {
  return source.split("?")[0];
}
