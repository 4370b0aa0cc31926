import { plainText } from "./json-text.ts";
import type { Policy } from "./policy.ts";
import { pathOf, type Write } from "./write.ts";

/** The paths at which a DELETE would end this write's content match. `id` is JSON text. */
export function createdPaths(
  { operation, action, resource }: Pick<Write, "operation" | "action" | "resource">,
  policy: Policy,
  id: string | undefined,
  location?: string,
): string[] {
  if (operation !== "POST" || action !== undefined || policy.window === 0) return [];
  const paths = location ? [location] : [];
  const name = id && plainText(id);
  // Only what would change the path's shape is escaped, because encodeURIComponent throws on a lone surrogate.
  const child = name && `${pathOf(resource)}/${name.replace(/[%/?]/g, encodeURIComponent)}`;
  if (child && child !== location) paths.push(child);
  return paths;
}
