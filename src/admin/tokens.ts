import { hash, timingSafeEqual } from "node:crypto";
import type { Config } from "../config/schema.ts";

/** The journal's name for the token that is set as `admin.token`, and so has no name of its own. */
const UNNAMED = "admin.token";

/**
 * Returns the name of the given token, or undefined if the settings do not have it. If a named token equals
 * `admin.token`, its name is returned. That happens when the gateway takes `admin.token` from the environment of a
 * shell in which an operator has set their personal token.
 */
export function nameOfToken(given: string, admin: Config["admin"]): string | undefined {
  const known = [...Object.entries(admin?.tokens ?? {}), [UNNAMED, admin?.token] as const];
  // Hashes are compared because they all have one length, so the time taken does not reveal a token's length.
  const digest = (token: string): Buffer => hash("sha256", token, "buffer");
  return known.find(([, token]) => token !== undefined && timingSafeEqual(digest(given), digest(token)))?.[0];
}
