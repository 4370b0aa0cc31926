import { parseSettings } from "../../src/config/parse.ts";
import { Routes } from "../../src/config/routes.ts";
import { systemRuntime } from "../../src/engine/runtime.ts";
import { locate } from "../../src/engine/write.ts";
import { RestUndo } from "../../src/http/rest/undo.ts";
import { verbOf } from "../../src/http/rest/verbs.ts";

export const quietRuntime = () => systemRuntime(() => undefined);

/** The options in force with these `defaults`. */
export function routeWith(defaults = {}, method = "POST", more = {}) {
  return new Routes(parseSettings({ upstream: "http://127.0.0.1", defaults, ...more })).unmatched(method);
}

/** A write as an adapter would hand it to the engine. Without `requestId` its id is a minted one. */
export function writeOf({ operation = "POST", resource = "/a", requestId, options, ...rest } = {}) {
  const draft = {
    tenant: "",
    caller: "ann",
    anonymous: false,
    operation,
    resource,
    shownResource: resource,
    contentKey: "c1",
    requestId: requestId ?? crypto.randomUUID(),
    minted: requestId === undefined,
    variant: "",
    verb: operation === "POST" ? verbOf(resource) : undefined,
    fields: () => [],
    undoes: [],
    undoneBy: [],
    keyScheme: "r1",
    policy: routeWith(options, operation),
    ...rest,
  };
  return locate({ ...draft, undo: draft.action === undefined ? new RestUndo(draft) : undefined });
}

/** An `execute` for the engine. */
export const returning = (result) => async () => ({ result });

/** An `execute` that runs until the test gives it its result. `started` resolves with its attempt. */
export function pending() {
  let start = () => undefined;
  const execute = (attempt) =>
    new Promise((resolve) => {
      execute.finish = (result) => resolve({ result });
      start(attempt);
    });
  execute.started = new Promise((resolve) => {
    start = resolve;
  });
  return execute;
}
