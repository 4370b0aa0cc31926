import type { JwtRule } from "../../config/caller.ts";
import type { CallerSettings } from "../../config/route.ts";
import type { Identity } from "../../engine/write.ts";
import type { Log } from "../../journal/log.ts";
import { memoizeWeakly } from "../../util/memoize.ts";
import type { Request } from "../channel.ts";
import { tokenIn } from "./bearer.ts";
import { identify, identifyBearer, jwtRuleOf } from "./caller.ts";
import type { ReadKeySet } from "./issuer-keys.ts";
import type { TokenVerifier } from "./token-verifier.ts";

/** Identifies the caller of a request, and verifies its bearer token if the route has `caller.jwt`. */
export class Identifier {
  private readonly readKeySet: ReadKeySet;
  private readonly log: Log;
  /**
   * The token verifiers, each keyed by its JWT rule as JSON text. Routes with equal rules therefore share one verifier
   * and its cache of the issuer's keys, even across a reload of the settings.
   */
  private readonly byText = new Map<string, Promise<TokenVerifier>>();
  private readonly verifierOf = memoizeWeakly((rule: JwtRule) => this.verifierFor(rule));

  constructor(readKeySet: ReadKeySet, log: Log) {
    this.readKeySet = readKeySet;
    this.log = log;
  }

  /** Throws a ProblemError if the token has just expired, is not valid yet, or cannot be checked for lack of keys. */
  async identify(request: Request, route: CallerSettings): Promise<Identity> {
    const rule = jwtRuleOf(route);
    const token = rule && tokenIn(request.headers);
    const bearer = token && (await (await this.verifierOf(rule)).bearerOf(token));
    return bearer ? identifyBearer(request, route, bearer) : identify(request, route);
  }

  private verifierFor(rule: JwtRule): Promise<TokenVerifier> {
    const text = JSON.stringify(rule);
    // The verifier is imported lazily, so that a gateway without a JWT rule never loads jose.
    const verifier =
      this.byText.get(text) ??
      import("./token-verifier.ts").then(
        ({ TokenVerifier }) => new TokenVerifier(rule, this.readKeySet, this.log),
      );
    this.byText.set(text, verifier);
    return verifier;
  }
}
