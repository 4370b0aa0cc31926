import { nearestTo } from "../config/nearest.ts";
import type { Route } from "../config/route.ts";
import { bounded } from "../flow/payload.ts";
import { parsePointer } from "../key/pointer.ts";
import type { ListedTool } from "./hints.ts";
import { memberOf, type Parameter } from "./schema.ts";

// Warnings about options that do not fit the tools which a server lists.

type Tools = ReadonlyMap<string, ListedTool>;

/**
 * Returns a warning that names the tools which have neither `readOnlyHint` nor `idempotentHint`. These tools are
 * guarded as writes. If one of them really only reads, a second call to it gets a stale replay. There is no warning if
 * the route does not replay results.
 */
export function unhintedOf(route: Route, tools: Tools): string[] {
  const usual = route.toolRoutes?.others ?? route;
  const unhinted = [...tools.values()].filter(
    ({ name, marked }) => !marked && !route.toolRoutes?.named.has(name),
  );
  if (usual.mode === "off" || usual.answeredWindow === 0 || unhinted.length === 0) return [];
  return [
    `these tools of ${route.name ?? "defaults"} have neither readOnlyHint nor idempotentHint, so they are guarded: ` +
      `${unhinted.map(({ name }) => shown(name)).join(", ")}. ` +
      "One that only reads would be served stale. Free it with tools: { NAME: { mode: off } }",
  ];
}

/**
 * A route's options can refer to tools and their arguments. This returns a warning for each tool or argument that does
 * not exist on the server.
 */
export function misfitsOf(route: Route, tools: Tools): string[] {
  const where = route.name ?? "defaults";
  const usual = route.toolRoutes?.others ?? route;
  const named = [...(route.toolRoutes?.named ?? [])];
  const missingTool = (option: string, name: string | undefined): string[] =>
    name === undefined || tools.has(name)
      ? []
      : [
          `${where}: ${option}: the server has no tool ${shown(name)}${nearestAmong([...tools.keys()], name)}`,
        ];
  const strayPointers = (
    option: string,
    pointers: readonly string[],
    among: readonly ListedTool[],
  ): string[] =>
    pointers.flatMap((pointer) => {
      const fault = faultIn(
        pointer,
        among.flatMap(({ parameters }) => parameters ?? []),
      );
      return fault === undefined ? [] : `${where}: ${option}${pointer} has no effect: ${fault}`;
    });
  return [
    ...missingTool("probe.tool", usual.probe?.tool),
    ...strayPointers("", usual.bodyPointers, [...tools.values()]),
    ...named.flatMap(([name, own]) => [
      ...missingTool("tools", name),
      ...missingTool(
        `tools.${name}.probe.tool`,
        own.probe?.tool === usual.probe?.tool ? undefined : own.probe?.tool,
      ),
      ...strayPointers(
        `tools.${name}: `,
        own.bodyPointers.filter((pointer) => !usual.bodyPointers.includes(pointer)),
        [tools.get(name) ?? []].flat(),
      ),
    ]),
  ];
}

/**
 * Checks a JSON pointer from the settings against the tools' input schemas (`roots`). If the pointer names an argument
 * that none of the tools has, returns a message that says so. Returns undefined if the pointer matches, or if the
 * schemas say too little to tell.
 */
function faultIn(pointer: string, roots: readonly Parameter[]): string | undefined {
  let parents = roots;
  for (const step of parsePointer(pointer)) {
    const known = parents.flatMap(({ members = [] }) => members.map(([name]) => name));
    if (step === "*" && known.length > 0) return undefined;
    parents = parents.flatMap((parent) => memberOf(parent, step) ?? []);
    if (parents.length === 0)
      return known.length === 0
        ? undefined
        : `there is no argument ${shown(step)}${nearestAmong(known, step)}`;
  }
  return undefined;
}

function nearestAmong(known: readonly string[], typed: string): string {
  const nearest = nearestTo(typed, known.map(bounded));
  return nearest === undefined ? "" : `. The nearest is ${shown(nearest)}`;
}

function shown(name: string): string {
  return /^[\w.-]{1,128}$/.test(name) ? name : JSON.stringify(bounded(name));
}
