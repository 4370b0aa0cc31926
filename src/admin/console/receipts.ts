import type { RouteTrust } from "../contract.ts";
import { element, fill, one } from "./dom.ts";

const BADGES = { trusted: "badge good", unproven: "badge", distrusted: "badge fault" };

let drawn = "";

/**
 * Shows whether each route's receipts are trusted. An unchanged list is not redrawn, because that would clear the
 * selection of an operator who is copying a command from it.
 */
export function drawReceipts(routes: readonly RouteTrust[]): void {
  if (JSON.stringify(routes) === drawn) return;
  drawn = JSON.stringify(routes);
  one("#receipts").hidden = routes.length === 0;
  fill(one("#receipt-routes"), ...routes.map(rowOf));
}

function rowOf({ route, state, detail, command }: RouteTrust): HTMLElement {
  return element(
    "div",
    "",
    element("p", "", element("code", "", route), " ", element("span", BADGES[state], state)),
    element(
      "p",
      "faint",
      detail,
      command && " Once that is deployed, run: ",
      command && element("code", "", command),
    ),
  );
}
