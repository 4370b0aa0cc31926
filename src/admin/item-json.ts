import { withRawMembers } from "../journal/line.ts";
import type { WriteItem } from "./contract.ts";

/** The item with its `id`, exactly as the API wrote it. An `id` that has been through JSON.parse is dropped. */
export function itemJson(item: WriteItem): string {
  return withRawMembers({ ...item, id: undefined }, { id: item.id_json ?? "null" });
}
