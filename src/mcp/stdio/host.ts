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

/** What identifies the caller behind one `writegate mcp` process, since stdio has no headers to identify it by. */
export interface HostFacts {
  /** A hash of what the server acts on: its account, its database or its folder. */
  readonly hash: string;
  /** True if the hash includes a credential, so that it can serve to encrypt this caller's stored answers. */
  readonly isSecret: boolean;
  /**
   * A hash of the environment variables that name a person. They are left out of `hash`, because adding them would
   * change the keys of writes that are already stored.
   */
  readonly user: string;
}

/**
 * Returns the identity of the host's caller. The strings that are hashed here are part of stored keys, and must not
 * change.
 */
export function identityOf({ hash, isSecret }: HostFacts, route: CallerSettings): Identity {
  const tenant = tenantOf(route.tenantHost === "whole" ? ["host", ""] : [], route);
  if (route.caller === "shared") return { tenant, caller: digest(["shared"]), anonymous: false, named: true };
  const parts = ["", isSecret ? "x-secret" : "x-user", hash];
  return { tenant, caller: digest(parts), anonymous: false, secret: isSecret ? parts.join("\n") : undefined };
}

/**
 * The hosts of two people may count as one caller. If a call matches the other person's, this turns the verdict into a
 * refusal that discloses nothing about that call.
 */
export function withheldFromOtherUser<Value>(verdict: Verdict<Value>, host: HostFacts): Verdict<Value> {
  if (!("first" in verdict)) return verdict;
  const { user = host.user } = verdict.first.record.call ?? {};
  return user === host.user ? verdict : { ...verdict, kind: "outcome_unknown", by: "similar" };
}

/** Presents one line from the host in the form that the dispatcher reads. */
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
