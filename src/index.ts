import { parseSettings } from "./config/parse.ts";
import type { Settings } from "./config/schema.ts";
import { type Gateway, type Outputs, startGateway } from "./gateway.ts";

export { SettingsError } from "./config/parse.ts";
export { StoreError } from "./store/store.ts";
export type { Gateway, Outputs, Settings };

/** Starts a gateway, as `writegate serve` does. It reads no file of settings and no variables. */
export async function createGateway(settings: Settings, outputs?: Outputs): Promise<Gateway> {
  return startGateway(parseSettings(settings), outputs);
}
