import { describeSettings } from "../config/describe.ts";
import type { Loaded } from "../config/load.ts";
import { SettingsError } from "../config/parse.ts";
import { Routes } from "../config/routes.ts";
import type { Log } from "../journal/log.ts";

type Apply = (settings: Loaded) => Promise<void>;

/**
 * Reloads the settings on SIGHUP, one reload at a time. A signal that arrives during start-up or during a reload is
 * handled once that has finished.
 */
export class Reloader {
  private readonly load: () => Loaded;
  private readonly log: Log;
  private apply: Apply | undefined;
  private wanted = false;
  private running = false;

  constructor(load: () => Loaded, log: Log) {
    this.load = load;
    this.log = log;
    process.on("SIGHUP", () => {
      this.wanted = true;
      void this.run();
    });
  }

  start(apply: Apply): void {
    this.apply = apply;
    void this.run();
  }

  stop(): void {
    this.apply = undefined;
  }

  private async run(): Promise<void> {
    if (this.running) return;
    this.running = true;
    while (this.wanted && this.apply) {
      this.wanted = false;
      await this.reload(this.apply);
    }
    this.running = false;
  }

  private async reload(apply: Apply): Promise<void> {
    try {
      const settings = this.load();
      await apply(settings);
      const { config } = settings;
      this.log.info(`reloaded the settings\n${describeSettings(config, new Routes(config))}`);
    } catch (error) {
      this.log.warn(`the reload was refused, and the old settings stay: ${reasonOf(error)}`);
    }
  }
}

export function reasonOf(error: unknown): string {
  if (error instanceof SettingsError) return error.message;
  return `internal error, please report it: ${(error as Error).stack}`;
}
