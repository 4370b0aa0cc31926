import { existsSync } from "node:fs";
import { DEFAULT_STORE } from "../config/schema.ts";
import { printable } from "../journal/terminal.ts";
import { AdminClient } from "./admin-client.ts";
import { ListenerTransport, type Transport } from "./admin-transport.ts";
import { UsageError } from "./flags.ts";
import { usualStore } from "./state-folder.ts";

/** The flags with which an operator's command names a gateway or its store. */
export const GATEWAY_FLAGS = {
  admin: { type: "string" },
  store: { type: "string" },
  config: { type: "string" },
} as const;

type GatewayFlags = { readonly [Name in keyof typeof GATEWAY_FLAGS]?: string };

/** Runs `work` with a client of the admin API that these flags name. */
export async function withAdmin<Value>(
  flags: GatewayFlags,
  work: (admin: AdminClient, opensStore: boolean) => Promise<Value>,
): Promise<Value> {
  const transport = await transportFor({ ...flags, store: flags.store ?? defaultStore(flags) });
  try {
    return await work(new AdminClient(transport), !(transport instanceof ListenerTransport));
  } finally {
    await transport.close?.();
  }
}

/**
 * Returns the store to open when there is no `--store` flag: the one in WRITEGATE_STORE, or else the default file of
 * `serve` or `mcp`, if it exists. Returns undefined if the user has named a gateway with `--admin`, `--config` or
 * WRITEGATE_ADMIN_LISTEN.
 */
function defaultStore({ admin, config }: GatewayFlags): string | undefined {
  const { WRITEGATE_ADMIN_LISTEN, WRITEGATE_STORE } = process.env;
  if ((admin ?? config ?? (WRITEGATE_ADMIN_LISTEN || undefined)) !== undefined) return undefined;
  if (WRITEGATE_STORE) return WRITEGATE_STORE;
  const found = [DEFAULT_STORE, usualStore()].find((file) => existsSync(file));
  if (found) console.error(printable(`Store: ${found}`));
  return found;
}

async function transportFor({ admin, store, config }: GatewayFlags): Promise<Transport> {
  const { env } = process;
  if (store === undefined && config === undefined)
    return new ListenerTransport(admin ?? env.WRITEGATE_ADMIN_LISTEN, env.WRITEGATE_ADMIN_TOKEN);
  if (admin !== undefined) throw new UsageError("use either --admin, or --store and --config");
  if (config?.trim() === "") throw new UsageError("--config is empty");
  return (await import("./store-transport.ts")).storeTransport(store, config);
}
