import { createRemoteJWKSet, errors, jwtVerify } from "jose";
import type { Route } from "../config/routes.ts";
import { digest } from "../core/write.ts";
import type { Log } from "../journal/log.ts";
import type { Call } from "./call.ts";
import { type Identity, identify } from "./caller.ts";
import { Refusal } from "./problems.ts";

const keySets = new Map<string, ReturnType<typeof createRemoteJWKSet>>();

export function usesJwt({ caller }: Route): boolean {
  return typeof caller === "object" && caller.jwt !== undefined;
}

/** The caller that a bearer token's claims name, if it verifies. Throws a Refusal if that cannot be told. */
export async function verifiedIdentity(call: Call, route: Route, log: Log): Promise<Identity> {
  const plain = identify(call, route);
  const rule = typeof route.caller === "object" ? route.caller.jwt : undefined;
  const token = /^bearer\s+(\S+)$/i.exec(call.fields.get("authorization") ?? "")?.[1];
  if (!rule || !token) return plain;
  const keys = keySets.get(rule.jwks) ?? createRemoteJWKSet(new URL(rule.jwks));
  keySets.set(rule.jwks, keys);
  try {
    const { payload } = await jwtVerify(token, keys, { issuer: rule.issuer, audience: rule.audience });
    if (payload[rule.claim] == null) return plain;
    const claim = (name: string): string => JSON.stringify(payload[name] ?? null);
    const tenant = rule.tenantClaim ? digest([plain.tenant, claim(rule.tenantClaim)]) : plain.tenant;
    return { tenant, caller: digest(["jwt", claim("iss"), claim(rule.claim)]), anonymous: false };
  } catch (error) {
    if (error instanceof errors.JOSEError && !(error instanceof errors.JWKSTimeout)) return plain;
    log.warnRarely(`cannot fetch the keys for caller.jwt: ${(error as Error).message}`);
    const detail = "The gateway cannot verify your token just now, so nothing was sent. Try again.";
    throw new Refusal({ reason: "identity_unavailable", detail, retryable: true });
  }
}
