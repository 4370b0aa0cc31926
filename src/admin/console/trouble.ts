import { type Overview, plural } from "../contract.ts";
import { element, fill, moment, one } from "./dom.ts";

/**
 * Shows open breakers and timed-out writes. These warn of an outage early, even before any write has become unknown.
 */
export function drawTrouble({ breakers, awaited }: Pick<Overview, "breakers" | "awaited">): void {
  const { count, more, writes } = awaited;
  const open = breakers.map(({ upstream }) =>
    element(
      "p",
      "fault",
      `The breaker for ${upstream} is open. This gateway refuses writes like those that failed, and tries the API again by itself.`,
    ),
  );
  const heading = `${more ? "At least " : ""}${plural(count, "write")} timed out and may still be applied. A late answer settles a write, and without one it becomes unknown.`;
  const rows = writes.map(({ operation, resource, request_id, sent_at }) =>
    element(
      "li",
      "",
      element("code", "", `${operation} ${resource} ${request_id}`),
      element("span", "faint", ` sent ${moment(sent_at)}`),
    ),
  );
  fill(
    one("#trouble"),
    ...open,
    ...(count > 0 ? [element("p", "fault", heading), element("ul", "", ...rows)] : []),
  );
  one("#trouble").hidden = open.length + count === 0;
}
