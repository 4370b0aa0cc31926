import type { Worker } from "node:cluster";
import { once } from "node:events";
import { type MeterBatch, Relay } from "../admin/relay.ts";
import type { Values } from "../config/load.ts";
import { parseSettings } from "../config/parse.ts";
import { type RunningGateway, startGateway } from "../gateway.ts";
import { Log } from "../journal/log.ts";
import { reasonOf } from "./reload.ts";
import { workerOutputs } from "./worker-outputs.ts";

/**
 * The variable that marks a process started by `--workers`. `cluster.isWorker` is not enough, because another program,
 * such as a process manager, may run writegate in a cluster of its own.
 */
export const IS_WORKER = "WRITEGATE_WORKER";

/**
 * The primary process's messages to a worker. A worker gets its settings from these messages, never from the settings
 * file. The file may differ from the settings in force, for example after an edit whose reload was refused.
 */
export type ToWorker =
  /** If `quiet` is set, the worker prints no start-up lines, because another worker has printed them. */
  | { readonly kind: "start"; readonly values: Values; readonly quiet: boolean }
  | { readonly kind: "prepare"; readonly reload: number; readonly values: Values }
  | { readonly kind: "commit" };

export type FromWorker =
  | { readonly kind: "online" }
  | { readonly kind: "listening"; readonly url: string }
  /**
   * `prepared` answers a `prepare` message, and `committed` answers a `commit`. `reload` is the number of the reload,
   * and `refusal` is set if the worker cannot use the new settings.
   */
  | { readonly kind: "prepared" | "committed"; readonly reload: number; readonly refusal?: string }
  | (MeterBatch & { readonly kind?: undefined });

/** Runs a worker: gets its settings from the primary, and serves until it is told to stop or the primary dies. */
export async function work(self: Worker, stopRequested: Promise<string>): Promise<void> {
  // A worker ignores SIGHUP. A terminal sends that signal to the workers as well as to the primary process, but only
  // the primary should start a reload.
  process.on("SIGHUP", () => undefined);
  const orphaned = primaryGone(self);
  const outputs = workerOutputs(orphaned);
  tell(self, { kind: "online" });
  const [first] = ((await Promise.race([once(self, "message"), orphaned])) ?? []) as ToWorker[];
  if (first?.kind !== "start") return;

  const config = parseSettings(first.values);
  const gateway = await startGateway(config, outputs, {
    quiet: first.quiet,
    meter: config.admin && new Relay(),
  });
  followReloads(self, gateway);
  tell(self, { kind: "listening", url: gateway.url });
  const warn = (): void =>
    new Log(outputs.log).warn(`the primary process is gone: worker ${process.pid} is finishing its writes`);
  await Promise.race([stopRequested, orphaned.then(warn)]);
  await gateway.close();
}

function followReloads(self: Worker, gateway: RunningGateway): void {
  let prepared: { readonly reload: number; readonly commit: () => void } | undefined;
  let turn = Promise.resolve();
  const prepare = async (reload: number, values: Values): Promise<void> => {
    try {
      prepared = { reload, commit: await gateway.prepare(parseSettings(values)) };
      tell(self, { kind: "prepared", reload });
    } catch (error) {
      tell(self, { kind: "prepared", reload, refusal: reasonOf(error) });
    }
  };
  self.on("message", (message: ToWorker) => {
    // `prepare` messages are handled one at a time. They could otherwise overlap, because the primary may give up
    // waiting for one reload and start the next while this worker is still preparing the first.
    if (message.kind === "prepare") turn = turn.then(() => prepare(message.reload, message.values));
    if (message.kind !== "commit" || prepared === undefined) return;
    prepared.commit();
    tell(self, { kind: "committed", reload: prepared.reload });
    prepared = undefined;
  });
}

function tell(self: Worker, message: FromWorker): void {
  self.send(message);
}

function primaryGone(self: Worker): Promise<undefined> {
  // Errors are ignored, because sending to a primary that has just died fails.
  self.on("error", () => undefined);
  return new Promise((resolve) => {
    self.once("disconnect", () => {
      // When the primary dies, Node's cluster module ends the worker at once, unless `exitedAfterDisconnect` says that
      // the disconnect was intended. That flag is set here so that the worker can finish its writes in flight.
      if (!self.exitedAfterDisconnect) resolve(undefined);
      self.exitedAfterDisconnect = true;
    });
  });
}
