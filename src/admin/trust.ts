import type { Route } from "../config/route.ts";
import type { Routes } from "../config/routes.ts";
import type { Notes } from "../engine/notes.ts";
import type { Ms } from "../engine/policy.ts";
import { NO_TRUST, type Trust, trustStateOf } from "../engine/receipts/trust.ts";
import { TrustNote, type TrustSubject } from "../engine/receipts/trust-note.ts";
import { describeTrust, trustCommand } from "../http/receipts/trust-wording.ts";
import type { RouteTrust } from "./contract.ts";
import { AdminProblem } from "./problem.ts";
import { tidyRouteName } from "./route-names.ts";
import { isoTime } from "./writes.ts";

/** Shows operators which routes' receipts are trusted, and lets them restore that trust. */
export class TrustAdmin {
  private readonly notes: Notes;
  private readonly routes: Routes;

  constructor(notes: Notes, routes: Routes) {
    this.notes = notes;
    this.routes = routes;
  }

  /**
   * For each route that has `receipts` and `mode: enforce`, returns whether the API is trusted to write its receipts
   * correctly.
   */
  configured(): Promise<RouteTrust[]> {
    return this.describe(this.routes.all().filter(({ receipts, mode }) => receipts && mode === "enforce"));
  }

  /**
   * Returns the trust state of each route that is configured to enforce receipts. If none is, it returns the trust
   * state of any route that has one in the store.
   */
  async list(): Promise<RouteTrust[]> {
    const configured = await this.configured();
    // A command that is run with only `--store` may not know which routes use receipts, so it falls back to checking
    // every route.
    return configured.length > 0 ? configured : this.describe(this.routes.all());
  }

  async restore(typed: { route: string; api?: string }, now: Ms): Promise<RouteTrust> {
    const subject = {
      route: tidyRouteName(typed.route),
      api: typed.api ?? this.routes.unmatched("POST").api,
    };
    const trust = await new TrustNote(this.notes, subject).restore(now);
    if (trust) return itemOf(subject, trust, undefined);
    throw new AdminProblem(
      404,
      "not_found",
      "No gateway on this store has used receipts on that route. Name it by its match, as writegate receipts status does.",
    );
  }

  private async describe(routes: readonly Route[]): Promise<RouteTrust[]> {
    const items = routes.map(async ({ name, api, receipts }) => {
      if (name === undefined) return [];
      const subject = { api, route: name };
      const trust = (await new TrustNote(this.notes, subject).read()) ?? (receipts && NO_TRUST);
      return trust ? [itemOf(subject, trust, receipts?.shown)] : [];
    });
    return (await Promise.all(items)).flat();
  }
}

function itemOf(subject: TrustSubject, trust: Trust, database: string | undefined): RouteTrust {
  const { miss } = trust;
  return {
    route: subject.route,
    api: subject.api ?? null,
    state: trustStateOf(trust, database),
    detail: describeTrust(trust, database),
    missed_at: miss ? isoTime(miss.at) : null,
    command: miss ? trustCommand(subject) : null,
  };
}
