import { type CryptoKey, decodeJwt, errors, type JWTPayload, type JWTVerifyOptions, jwtVerify } from "jose";
import type { JwtRule } from "../../config/caller.ts";
import type { Ms } from "../../engine/policy.ts";
import { type Problem, ProblemError } from "../../flow/problem.ts";
import type { Log } from "../../journal/log.ts";
import { sha256Hex } from "../../key/sha256.ts";
import { type Bearer, bearerNamedBy } from "./bearer.ts";
import { IssuerKeys, type Keys, type ReadKeySet } from "./issuer-keys.ts";

/**
 * An API may accept a token this long before the token becomes valid, or this long after it expires. Five minutes is
 * the default of ASP.NET, and the longest leeway in common use.
 */
const API_LEEWAY: Ms = 5 * 60_000;
/** How far the issuer's clock may be ahead of the gateway's before its new tokens are refused as not valid yet. */
const CLOCK_SKEW: Ms = 10_000;
const REMEMBERED_TOKENS = 10_000;

const NO_KEYS: Problem = {
  reason: "identity_unavailable",
  detail: "The gateway cannot get the keys to verify your token, so nothing was sent. Try again.",
  retryable: true,
};
const TOO_EARLY: Problem = {
  reason: "identity_unavailable",
  detail: "Your token is not valid yet, so nothing was sent. Try again.",
  retryable: true,
};
const EXPIRED: Problem = {
  reason: "token_expired",
  detail: "Your token has expired, so nothing was sent. Send the same request with a new token.",
};

interface Verified extends Bearer {
  readonly validFrom: Ms;
  readonly validUntil: Ms;
}

/** Means that no known key fits the token's signature, although a newly fetched key might. */
const NO_FIT = Symbol("no fit");

export class TokenVerifier {
  private readonly rule: JwtRule;
  private readonly options: JWTVerifyOptions;
  private readonly issuerKeys: IssuerKeys;
  private readonly log: Log;
  /** The tokens that have been verified, by their hash. An entry is valid only while the issuer's keys are unchanged. */
  private readonly remembered = new Map<string, { bearer: Verified; keys: Keys }>();

  constructor(rule: JwtRule, readKeySet: ReadKeySet, log: Log) {
    this.rule = rule;
    this.options = { issuer: rule.issuer, audience: rule.audience, clockTolerance: API_LEEWAY / 1000 };
    this.issuerKeys = new IssuerKeys(rule.jwks, readKeySet, log);
    this.log = log;
  }

  /**
   * Returns the caller and the tenant that a token names, or undefined if the token is invalid or names nobody. Throws
   * a ProblemError if the token has just expired, is not valid yet, or cannot be checked.
   */
  async bearerOf(token: string): Promise<Bearer | undefined> {
    const hash = sha256Hex(token);
    const keys = this.issuerKeys.cached();
    const known = this.remembered.get(hash);
    const bearer = known && known.keys === keys ? known.bearer : await this.verify(token, hash, keys);
    const now = Date.now();
    if (bearer === undefined || now >= bearer.validUntil + API_LEEWAY) return undefined;
    // A token that has just expired, or is not valid yet, is refused here because the API might still accept it. The
    // gateway could not tie that write to its caller, so a retry with a valid token would look like a new write.
    if (now >= bearer.validUntil) throw new ProblemError(EXPIRED);
    const early = bearer.validFrom - CLOCK_SKEW - now;
    if (early > 0) throw new ProblemError({ retryAfterMs: early, ...TOO_EARLY });
    return bearer;
  }

  private async verify(token: string, hash: string, cached: Keys | undefined): Promise<Verified | undefined> {
    if (!this.mayBeFromIssuer(token)) return undefined;
    let keys = cached;
    let claims = keys ? await this.claimsOf(token, keys) : NO_FIT;
    if (claims === NO_FIT) {
      keys = await this.issuerKeys.latest();
      // Without keys, the request is refused. If it were sent unverified, a verified retry would look like another
      // caller's write.
      if (keys === undefined) throw new ProblemError(NO_KEYS);
      claims = await this.claimsOf(token, keys);
    }
    if (claims === NO_FIT) return this.unverified("no key fits its signature");
    const bearer = claims && this.namedBy(token, claims);
    if (this.remembered.size === REMEMBERED_TOKENS) this.remembered.clear();
    if (bearer && keys) this.remembered.set(hash, { bearer, keys });
    return bearer;
  }

  /**
   * Returns false if the token is not a JWT (an API key, say) or names another issuer. It could never be verified, so
   * its request need not wait for this issuer's keys to be fetched.
   */
  private mayBeFromIssuer(token: string): boolean {
    try {
      const { iss } = decodeJwt(token);
      if (this.rule.issuer === undefined || iss === this.rule.issuer) return true;
      this.unverified('its "iss" claim is wrong or missing');
      return false;
    } catch {
      return false;
    }
  }

  private async claimsOf(
    token: string,
    keys: Keys | CryptoKey,
  ): Promise<JWTPayload | typeof NO_FIT | undefined> {
    try {
      return (await jwtVerify(token, keys, this.options)).payload;
    } catch (error) {
      if (error instanceof errors.JWKSMultipleMatchingKeys) {
        for await (const key of error) {
          const claims = await this.claimsOf(token, key);
          if (claims !== NO_FIT) return claims;
        }
        return NO_FIT;
      }
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWSSignatureVerificationFailed)
        return NO_FIT;
      if (error instanceof errors.JWTExpired) return undefined;
      if (error instanceof errors.JWTClaimValidationFailed)
        return this.unverified(`its "${error.claim}" claim is wrong or missing`);
      // The message of jose's error is not logged, because it may quote a part of the token.
      return this.unverified("it is malformed, or its algorithm or key cannot be used");
    }
  }

  private namedBy(
    token: string,
    { nbf = 0, exp = Number.POSITIVE_INFINITY }: JWTPayload,
  ): Verified | undefined {
    const { claim, tenantClaim } = this.rule;
    const bearer = bearerNamedBy(token, this.rule);
    if (bearer === undefined) return this.unverified(`it has no text or number as its "${claim}" claim`);
    if (tenantClaim && bearer.tenant === undefined)
      this.log.warnOnce(
        `caller.jwt: a token has no "${tenantClaim}" claim. All such tokens share one tenant`,
      );
    return { ...bearer, validFrom: nbf * 1000, validUntil: exp * 1000 };
  }

  private unverified(cause: string): undefined {
    this.log.warnRarely(`caller.jwt: a token counts as a caller of its own, because ${cause}`);
  }
}
