import { parseSettings, SettingsError } from "./config/parse.ts";
import type { Settings } from "./config/schema.ts";
import { type Gateway, startGateway } from "./gateway.ts";
import type { Outputs } from "./startup.ts";

export { StoreError } from "./engine/store-error.ts";
export type { Gateway, Outputs, Settings };
export { SettingsError };

/** Starts a gateway, as `writegate serve` does. It reads no settings file and no environment variables. */
export async function createGateway(settings: Settings, outputs?: Outputs): Promise<Gateway> {
  const config = parseSettings(settings);
  if (config.workers > 1)
    throw new SettingsError("workers: only writegate serve starts processes. In code, use node:cluster");
  const { url, adminUrl, close } = await startGateway(config, outputs);
  return { url, adminUrl, close };
}
