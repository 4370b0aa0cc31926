import type { Worker } from "node:cluster";
import { once } from "node:events";
import { type MeterBatch, Relay } from "../admin/relay.ts";
import type { Values } from "../config/load.ts";
import { parseSettings } from "../config/parse.ts";
import { type RunningGateway, startGateway } from "../gateway.ts";
import { Log } from "../journal/log.ts";
import { reasonOf } from "./reload.ts";
import { workerOutputs } from "./worker-outputs.ts";

/** Set in the processes that `--workers` starts. Another program's cluster would not answer their messages. */
export const IS_WORKER = "WRITEGATE_WORKER";

/** A worker reads no settings itself, because the file may by now hold some that were refused. */
export type ToWorker =
  /** `quiet`: it leaves the start-up lines to another. */
  | { readonly kind: "start"; readonly values: Values; readonly quiet: boolean }
  | { readonly kind: "prepare"; readonly reload: number; readonly values: Values }
  | { readonly kind: "commit" };

export type FromWorker =
  | { readonly kind: "online" }
  | { readonly kind: "listening"; readonly url: string }
  /** It answers `prepare`, and then `commit`. */
  | { readonly kind: "prepared" | "committed"; readonly reload: number; readonly refusal?: string }
  | (MeterBatch & { readonly kind?: undefined });

/** The life of a worker. */
export async function work(self: Worker, stopRequested: Promise<string>): Promise<void> {
  // A terminal sends it to all of the processes, and the primary acts on it.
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
    // One that the primary has given up on may still be under way.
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
  // A message to a primary that has just died fails.
  self.on("error", () => undefined);
  return new Promise((resolve) => {
    self.once("disconnect", () => {
      // Node ends the process right after this event, unless the disconnect was asked for.
      if (!self.exitedAfterDisconnect) resolve(undefined);
      self.exitedAfterDisconnect = true;
    });
  });
}
