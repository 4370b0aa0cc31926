import { TIMES } from "./world.ts";

// What the callers want done. A job's `route` is what the auditor holds the gateway to, and its `policy` is what
// the gateway is given. They differ only if the product's presets do not keep their word.

const HOUR = 3_600_000;
const LONG = { window: HOUR, unknownWindow: HOUR };
const SHORT = { window: 8000, unknownWindow: 40_000 };
const PROMISED = { strict: {}, transparent: { answeredWindow: 0, others: "allow" } };

const post = (path, more) => ({ operation: "POST", path, ...more });
const remove = (path, more) => ({ operation: "DELETE", path, ...more });

/** Each way to undo a write, given the id of its latest commit, and a `nearMiss` that undoes nothing. Without `isProof`, the gateway can only guess that it undoes. */
const UNDOINGS = {
  toggle: () => ({
    write: { operation: "PATCH", path: "/lamp", body: "on" },
    undo: { operation: "PATCH", path: "/lamp", body: "off" },
    nearMiss: { operation: "PATCH", path: "/fan", body: "off" },
    mutual: true,
  }),
  opposite: () => ({
    write: post("/start"),
    undo: post("/stop"),
    nearMiss: post("/stop", { caller: "ben", body: "now" }),
    mutual: true,
  }),
  "by id": (id) => ({
    write: post("/items"),
    undo: remove(`/items/${id}`, { caller: "ben", onlyId: id, isProof: true }),
    nearMiss: remove("/items/0"),
  }),
  "by name": () => ({
    write: post("/items", { body: "blue" }),
    undo: remove("/items/blue"),
    nearMiss: remove("/items/red"),
  }),
  above: () => ({
    write: post("/cart/items"),
    undo: remove("/cart"),
    nearMiss: remove("/cart", { caller: "ben", body: "now" }),
  }),
  undoneBy: () => ({
    write: post("/leases", { undoneBy: ["return"] }),
    undo: post("/returns", { links: ["return"], isProof: true }),
    nearMiss: post("/returns", { links: ["return"], caller: "ben", body: "now" }),
  }),
};

/** Jobs that all have one content, and run at once: those of rival callers, and repeats under their own ids. */
export function crowd(area, { code, scheduler }) {
  const ids = scheduler.pick("own", "own", "none", "per-attempt");
  const preset = scheduler.pick("strict", "strict", "transparent");
  const others = preset === "strict" ? scheduler.pick("collide", "collide", "allow") : "allow";
  const terms = termsOf(code, scheduler, preset, {
    ...(others === "collide" ? LONG : scheduler.pick(LONG, SHORT)),
    ...(preset === "strict" && { others }),
    newRequestId: ids === "per-attempt" ? "duplicate" : "new-write",
  });
  // Only callers that a rule names may share a short request id.
  const write = { operation: scheduler.pick("POST", "PATCH"), path: "", named: scheduler.chance(0.4) };
  const callers = ["ann", "ben"].slice(0, scheduler.pick(1, 2));
  const repeats = ids === "own" ? scheduler.pick(["K1"], ["K1", "K2"]) : [ids];
  return callers.flatMap((caller) => repeats.map((id) => jobOf(area, id, { ...write, caller, id }, terms)));
}

/** Jobs without request ids, one after another: a write, again and again, and others that undo it or nearly do. */
export function* series(area, { code, scheduler }) {
  const preset = scheduler.pick("strict", "transparent");
  const terms = termsOf(code, scheduler, preset, {
    ...scheduler.pick(LONG, SHORT),
    ...(preset === "strict" && scheduler.pick({}, {}, { answeredWindow: 2000 })),
  });
  const undoing = scheduler.pick(...Object.values(UNDOINGS));
  const between = () => scheduler.pick([], [], ["undo"], ["undo"], ["nearMiss"], ["forbidden"]);
  let latestId = 0;
  for (const [at, step] of ["write", ...between(), "write", ...between(), "write"].entries()) {
    const { mutual, ...writes } = undoing(latestId);
    const role = step === "forbidden" ? "undo" : step;
    const undone = { undo: "write", write: mutual && "undo" }[role];
    const { onlyId } = writes[role];
    const undoes = ({ job, id }) => job.area === area && job.role === undone && id === (onlyId ?? id);
    const more = { role, undoes, forbidden: step === "forbidden", caller: "ann", id: "none" };
    const id = yield jobOf(area, `${at}-${step}`, { ...more, ...writes[role] }, terms);
    if (role === "write") latestId = id;
  }
}

function termsOf(code, scheduler, preset, named) {
  const defaults = {
    ...TIMES,
    answeredWindow: named.window,
    undoWindow: Math.max(named.window, named.unknownWindow),
    retention: HOUR,
    unknownRetention: HOUR,
    others: "collide",
    newRequestId: "new-write",
    onDuplicate: scheduler.pick("conflict", "replay"),
    onMismatch: "reject",
    onUnknown: scheduler.pick("hold", "hold", "hold", "resend"),
    probe: scheduler.pick(undefined, { absent: 404 }),
  };
  defaults.replaysLost = preset === "strict" && defaults.onDuplicate === "conflict" && scheduler.chance(0.7);
  return {
    route: { ...defaults, ...PROMISED[preset], ...named },
    policy: { ...defaults, ...code.PRESETS[preset], ...named },
    marksRetries: scheduler.chance(0.3),
  };
}

function jobOf(area, label, write, terms) {
  const { caller, operation, path, body = "", id } = write;
  const resource = `/${area}${path}`;
  const content = `${operation} ${resource} ${body}`;
  return {
    name: `${caller}/${area}/${label}`,
    area,
    resource,
    content,
    keepsId: id.startsWith("K"),
    ...write,
    ...terms,
    policy: { ...terms.policy, changesTarget: operation !== "POST" },
  };
}

/** One request for a job. Its `write` is what the guard would make of it. */
export function requestFor(job, serial, isRetry, code) {
  const { area, caller, content, id, operation, resource, body, policy, named } = job;
  const saysRetry = isRetry && job.marksRetries;
  const inArea = (links = []) => links.map((link) => `${area} ${link}`);
  const write = {
    tenant: "",
    caller: job.credentials ?? caller,
    named,
    operation,
    resource,
    shownResource: resource,
    contentKey: content,
    requestId: job.keepsId ? `${area}-${id}${named ? "" : caller}` : `${area}-${id}-${serial}`,
    minted: id === "none",
    probeHash: policy.probe && "",
    variant: "",
    keyScheme: "r1",
    saysRetry,
    verb: operation === "POST" ? code.verbOf(resource) : undefined,
    fields: () => (body ? [{ name: "name", value: body }] : []),
    undoes: inArea(job.links),
    undoneBy: inArea(job.undoneBy),
    policy,
  };
  return { name: `${job.name}#${serial}`, job, saysRetry, write };
}
