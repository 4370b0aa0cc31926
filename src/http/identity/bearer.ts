import type { JwtRule } from "../../config/caller.ts";
import { JsonDocument } from "../../json/document.ts";
import { escapeStep } from "../../key/pointer.ts";
import { digest } from "../../util/digest.ts";
import type { HeaderList } from "../message/header-list.ts";

const BEARER = /^(?:bearer|dpop)\s+(\S+)$/i;

/** The caller and the tenant that a token names. */
export interface Bearer {
  /** A hash of the token's issuer and of the JWT claim that names the caller. */
  readonly subject: string;
  readonly tenant: string | undefined;
}

export function tokenIn(headers: HeaderList): string | undefined {
  return BEARER.exec(headers.get("authorization") ?? "")?.[1];
}

/**
 * Returns the caller and the tenant that a token names, without verifying the token. The rule's `claim` says which JWT
 * claim names the caller. Returns undefined if that claim holds no string or number.
 */
export function bearerNamedBy(token: string, { claim, tenantClaim }: JwtRule): Bearer | undefined {
  // The JWT's claims are read as JSON text. If they were parsed, two callers' different 64-bit ids could round to the
  // same double.
  const claims = new JsonDocument(Buffer.from(token.split(".")[1] ?? "", "base64url"));
  const name = claims.textAt(pointerTo(claim));
  if (name === undefined || !/^(?:"[^"]|[-\d])/.test(name)) return undefined;
  return {
    subject: digest([claims.textAt("/iss") ?? "null", name]),
    tenant: tenantClaim && claims.textAt(pointerTo(tenantClaim)),
  };
}

function pointerTo(claim: string): string {
  return claim.startsWith("/") ? claim : `/${escapeStep(claim)}`;
}
