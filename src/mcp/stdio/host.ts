import type { CallerSettings, Route } from "../../config/route.ts";
import type { Verdict } from "../../engine/engine.ts";
import type { Identity } from "../../engine/write.ts";
import { tooLarge } from "../../flow/explain.ts";
import { tenantOf } from "../../flow/intent.ts";
import { ProblemError } from "../../flow/problem.ts";
import { checkedId, idAtPointer, idIn } from "../../flow/request-id.ts";
import { digest } from "../../util/digest.ts";
import type { Incoming } from "../client.ts";
import type { Carriage } from "../inspect.ts";
import { inspectMessage } from "../inspect.ts";

/**
 * Stdio has no headers, so `writegate mcp` identifies its caller by these facts about the process's environment.
 */
export interface HostFacts {
  /** A hash of what the server runs with: its credentials, settings such as a database URL, and its working folder. */
  readonly hash: string;
  /** True if a credential went into `hash`. The hash is then a secret, and is used to encrypt stored answers. */
  readonly isSecret: boolean;
  /**
   * A hash of the environment variables that name a person, such as `DESK_USER`. Do not add these variables to `hash`:
   * it is part of the store keys, so existing writes would no longer be found.
   */
  readonly user: string;
}

/**
 * Returns the tenant and caller under which this host's writes are stored. Do not change the constant strings here:
 * they are hashed into store keys, so writes that are already stored would no longer be found.
 */
export function identityOf({ hash, isSecret }: HostFacts, route: CallerSettings): Identity {
  const tenant = tenantOf(route.tenantHost === "whole" ? ["host", ""] : [], route);
  if (route.caller === "shared") return { tenant, caller: digest(["shared"]), anonymous: false, named: true };
  const parts = ["", isSecret ? "x-secret" : "x-user", hash];
  return { tenant, caller: digest(parts), anonymous: false, secret: isSecret ? parts.join("\n") : undefined };
}

/**
 * Hides one person's result from another person. Two people count as one caller if their servers run with the same
 * credentials, so Bob's call could otherwise get a replay of Ann's result.
 */
export function withheldFromOtherUser<Value>(verdict: Verdict<Value>, host: HostFacts): Verdict<Value> {
  if (!("first" in verdict)) return verdict;
  const { user = host.user } = verdict.first.record.call ?? {};
  // If another person made the first call, return the refusal for similar calls, because that refusal does not quote
  // the first call's result.
  return user === host.user ? verdict : { ...verdict, kind: "outcome_unknown", by: "similar" };
}

/** Wraps one line from the MCP client as an `Incoming`, the form of a message that stdio and HTTP have in common. */
export function incomingOf(
  line: Uint8Array,
  route: Route,
  host: HostFacts,
  session: string,
  server: string,
): Incoming {
  const carriage: Carriage = {
    route,
    target: "/",
    isSentAsJson: true,
    requestIdOf: (own, payload, enclosed) =>
      checkedId(idAtPointer(own, payload) ?? idIn(enclosed), own, enclosed.place),
  };
  return {
    route,
    resource: "/",
    server,
    user: host.user,
    inspect(known) {
      if (line.length > route.maxBody) throw new ProblemError(tooLarge(route.maxBody));
      return inspectMessage(carriage, line, known);
    },
    identify: (own) => identityOf(host, own),
    session: () => ({ id: `\n${session}`, isShared: false }),
  };
}
