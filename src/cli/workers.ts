import cluster from "node:cluster";
import { setTimeout as sleep } from "node:timers/promises";
import type { Phase } from "../admin/admin.ts";
import { Collector } from "../admin/relay.ts";
import type { Loaded, Values } from "../config/load.ts";
import { SettingsError } from "../config/parse.ts";
import { readPem } from "../config/pem.ts";
import type { Config } from "../config/schema.ts";
import { StoreError } from "../engine/store-error.ts";
import { type Gateway, NO_MORE_RELOADS, startLoneAdmin } from "../gateway.ts";
import { journalBacklog } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import { type HeldStore, holdStoreFile } from "../store/open-store.ts";
import { WORKER_STDIO } from "./worker-outputs.ts";
import { WorkerProcess } from "./worker-process.ts";

/** The pause between restarts, so that a worker which dies at its start does not cause a busy loop. */
const RESTART_PAUSE_MS = 500;

/** A worker exited before it was listening. The worker has already printed the reason. */
export class WorkerFailed extends Error {
  readonly exitCode: number;

  constructor(exitCode: number) {
    super("a worker could not start");
    this.exitCode = exitCode;
  }
}

/** A gateway of one process or of several. */
export interface Served extends Gateway {
  /** Applies new settings. If it throws a SettingsError, nothing has changed. */
  reload(settings: Loaded): Promise<void>;
}

/**
 * Starts worker processes that share one port. Each is a whole gateway, and they share state only through the store.
 * The admin listener stays in this process, so that its counts cover all workers and survive their restarts.
 */
export async function startWorkers({ config, values }: Loaded, log: Log): Promise<Served> {
  const { stdout } = process;
  const alive = new Set<WorkerProcess>();
  const serving = new Set<WorkerProcess>();
  let inForce = withCertificates(values, config);
  let reloads = 0;
  let closing = false;
  let store: HeldStore | undefined;
  const phase = (): Phase => (closing ? "draining" : serving.size > 0 ? "ready" : "starting");
  const admin = await startLoneAdmin(config, log, phase);
  const journal = journalBacklog(stdout, log);
  const sinks = { journal, log, collector: admin && new Collector(admin.meter) };
  cluster.setupPrimary({ stdio: WORKER_STDIO });
  stdout.on("error", (error) => log.warnRarely(`cannot write the journal: ${error.message}`));

  // Settings reloads and worker restarts share one queue and run one at a time. Otherwise a worker that started during
  // a reload would miss the new settings.
  let turn: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(step: () => Promise<T>): Promise<T> => {
    const done = turn.then(step);
    turn = done.catch(() => undefined);
    return done;
  };

  const start = async (quiet: boolean): Promise<string> => {
    const worker = new WorkerProcess(inForce, quiet, sinks);
    alive.add(worker);
    void worker.exited.then(() => alive.delete(worker));
    const ready = await Promise.race([worker.listening, worker.exited]);
    if (typeof ready === "number") throw new WorkerFailed(ready);
    serving.add(worker);
    void worker.exited.then(() => replace(worker));
    return ready;
  };

  const replace = async (worker: WorkerProcess): Promise<void> => {
    serving.delete(worker);
    if (!closing) log.warn(`worker ${worker.pid} ended, and another is being started`);
    for (let started = false; !started && !closing; ) {
      try {
        await store?.check();
        await inTurn(async () => closing || start(true));
        started = true;
      } catch (error) {
        if (error instanceof StoreError) log.warnRarely(`no worker can be started: ${error.message}`);
        await sleep(RESTART_PAUSE_MS);
      }
    }
  };

  /** Reloads in two phases, so that no worker switches to the new settings unless all can. */
  const reload = async (next: Loaded): Promise<void> => {
    const nextValues = withCertificates(next.values, next.config);
    const workers = [...serving];
    const number = ++reloads;
    const refusals = await Promise.all(workers.map((worker) => worker.prepare(number, nextValues)));
    if (closing) throw new SettingsError(NO_MORE_RELOADS);
    // The reload is refused if no worker is alive, because only the workers can check that the new settings work.
    if (!workers.some((worker) => worker.isAlive)) throw new SettingsError("no worker is running");
    const refusal = refusals.find(Boolean);
    if (refusal) throw new SettingsError(refusal);
    inForce = nextValues;
    admin?.use(next.config);
    await Promise.all(workers.map((worker) => worker.commit(number)));
  };

  const close = async (): Promise<void> => {
    closing = true;
    for (const worker of alive) worker.stop();
    await Promise.all(Array.from(alive, ({ exited }) => exited));
    await admin?.close();
    journal.endGap();
    await store?.close();
  };

  try {
    // One worker starts before the others, so that a wrong setting is reported only once.
    const url = await start(false);
    store = await holdStoreFile(config);
    await Promise.all(Array.from({ length: config.workers - 1 }, () => start(true)));
    if (admin) log.info(`  admin     ${admin.url}`);
    log.info(`  workers   ${Array.from(alive, ({ pid }) => pid).join(", ")}`);
    return { url, adminUrl: admin?.url, reload: (next) => inTurn(() => reload(next)), close };
  } catch (error) {
    await close();
    throw error;
  }
}

/**
 * Kills all workers, for an immediate stop. Exiting the primary process alone would not stop them at once, because a
 * worker that loses its primary first finishes its writes in flight.
 */
export function killWorkers(): void {
  for (const worker of Object.values(cluster.workers ?? {})) worker?.process.kill("SIGKILL");
}

/**
 * Returns the settings with the proxy's certificate files replaced by their PEM text. A worker that starts later then
 * gets the same certificates, even if the files have changed.
 */
function withCertificates(values: Values, config: Config): Values {
  const pair = (name: "tls" | "upstreamTls"): object | undefined => {
    const given = config[name];
    return given && { cert: readPem(`${name}.cert`, given.cert), key: readPem(`${name}.key`, given.key) };
  };
  const upstreamCa = config.upstreamCa && readPem("upstreamCa", config.upstreamCa);
  return { ...values, tls: pair("tls"), upstreamTls: pair("upstreamTls"), upstreamCa };
}
