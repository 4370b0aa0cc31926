import { hash } from "node:crypto";
import { meansDelete, verbOf } from "../../http/rest/verbs.ts";
import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import type { LoggedLine } from "./entry.ts";
import { nameOf } from "./record-id.ts";
import { isId } from "./shapes.ts";

/** Each deletion takes up to two. */
const MAX_DELETION_KEYS = 500_000;

/** What callers have deleted. If one record of a pair is gone, the other is the only copy. */
export class Deletions {
  /** More were seen than are remembered. */
  overflowed = false;
  private readonly latest = new Map<number, number>();

  /** For a request that the API may have applied. */
  add(entry: LoggedLine): void {
    const address = addressDeletedBy(entry);
    if (address === undefined) return;
    const [collection, name = ""] = [address.at(-2), address.at(-1)];
    const alias = isUnique(name) ? ["anywhere", name] : [placeOf(address.slice(0, -1)), collection, name];
    for (const key of [["at", ...address], alias].map(keyOf)) {
      if (this.latest.size < MAX_DELETION_KEYS || this.latest.has(key))
        this.latest.set(key, Math.max(entry.endedAt, this.latest.get(key) ?? 0));
      else this.overflowed = true;
    }
  }

  /** Whether the record that a POST to `resource` made, or anything above it, was deleted at or after `since`. */
  includes(resource: string, id: string, since: number): boolean {
    if (this.latest.size === 0) return false;
    const path = namesIn(segmentsOf(resource).map(decodeSegment));
    const name = nameOf(id);
    const keys = [
      ...[...path, name].map((_, at, address) => ["at", ...address.slice(0, at + 1)]),
      ["anywhere", name],
      ["top", path.at(-1), name],
      // Item 2 of one order is not item 2 of another, so two nested paths must agree in full.
      ...(placeOf(path) === "top" ? [["nested", path.at(-1), name]] : []),
    ];
    return keys.some((key) => (this.latest.get(keyOf(key)) ?? -Infinity) >= since);
  }
}

/** `DELETE /orders/41`, `DELETE /orders?id=41` and `POST /orders/41/cancel` all give `orders`, `41`. */
function addressDeletedBy({ operation, protocol, resource }: LoggedLine): string[] | undefined {
  const verb = operation === "POST" && !protocol ? verbOf(resource) : undefined;
  if (verb ? !meansDelete(verb) : operation !== "DELETE") return undefined;
  const path = verb?.stem ?? segmentsOf(resource).map(decodeSegment);
  const id = new URLSearchParams(resource.slice(pathOf(resource).length)).get("id");
  return namesIn(id === null ? path : [...path, id]);
}

function namesIn(segments: readonly string[]): string[] {
  return segments.map((segment) => nameOf(JSON.stringify(segment)));
}

function placeOf(path: readonly string[]): "top" | "nested" {
  return path.some(isId) ? "nested" : "top";
}

/** Records of several kinds may share a plain number. */
function isUnique(name: string): boolean {
  return isId(name) && !/^\d{1,9}$/.test(name);
}

/** A number takes a fraction of a string's memory. */
function keyOf(parts: readonly (string | undefined)[]): number {
  return Number.parseInt(hash("sha256", JSON.stringify(parts)).slice(0, 13), 16);
}
