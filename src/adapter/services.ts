import type { FormerRoutes } from "../config/former-routes.ts";
import type { Routes } from "../config/routes.ts";
import type { Engine } from "../engine/engine.ts";
import type { Notes } from "../engine/notes.ts";
import type { Journal } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";

/** What every way in shares. */
export interface Services {
  readonly routes: Routes;
  readonly formerRoutes: FormerRoutes;
  readonly engine: Engine;
  readonly notes: Notes;
  readonly journal: Journal;
  readonly log: Log;
}
