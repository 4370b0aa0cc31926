import { hash, timingSafeEqual } from "node:crypto";
import type { Config } from "../config/schema.ts";

/**
 * The journal names each operator by the name of their token. The token in the setting `admin.token` has no name, so
 * the journal uses this name for it.
 */
const UNNAMED = "admin.token";

/** Returns the name of the given token, or undefined if the token is wrong. */
export function nameOfToken(given: string, admin: Config["admin"]): string | undefined {
  // The named tokens come first, so that a token which is also in `admin.token` keeps its name. That happens when an
  // operator starts the gateway with their personal token in WRITEGATE_ADMIN_TOKEN.
  const known = [...Object.entries(admin?.tokens ?? {}), [UNNAMED, admin?.token] as const];
  // Hashes are compared because they all have one length, so the time taken does not reveal a token's length.
  const digest = (token: string): Buffer => hash("sha256", token, "buffer");
  return known.find(([, token]) => token !== undefined && timingSafeEqual(digest(given), digest(token)))?.[0];
}
