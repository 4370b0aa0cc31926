import type { Overview } from "../contract.ts";
import { call, hasToken, keepToken, wasRejected } from "./api.ts";
import { drawVerdicts } from "./chart.ts";
import { compareIfDue } from "./compare.ts";
import { fill, moment, one, span } from "./dom.ts";
import { drawReceipts } from "./receipts.ts";
import { drawRoutes } from "./routes.ts";
import { drawTrouble } from "./trouble.ts";
import { WriteList } from "./writes.ts";

const REFRESH_MS = 2000;

const writes = new WriteList(refresh);
let timer: number | undefined;
let latest = 0;

async function refresh(): Promise<void> {
  clearTimeout(timer);
  if (!hasToken()) return askForToken("");
  const turn = ++latest;
  const overview = await call<Overview>("overview").catch((error: Error) => error);
  if (turn !== latest) return;
  if (wasRejected(overview, "unauthorized")) return askForToken(overview.message);
  if (overview instanceof Error) showHealth(overview.message);
  else draw(overview);
  await writes.refresh(overview instanceof Error ? undefined : overview);
  if (turn !== latest) return;
  // A hidden tab stops refreshing, so that it puts no load on the store.
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

function draw({
  gateway,
  upstream,
  phase,
  started_at,
  timelines,
  routes,
  unknown,
  breakers,
  awaited,
  receipts,
}: Overview): void {
  compareIfDue();
  one("main").hidden = false;
  one("#sign-in").hidden = true;
  fill(one("#whereabouts"), `${gateway}, in front of ${upstream}`);
  fill(one("#since"), `At this gateway, since ${moment(started_at)}`);
  const trouble = breakers.length > 0 ? "refusing writes" : awaited.count > 0 && "the API is slow";
  showHealth(unknown ? (phase === "ready" && trouble) || phase : "the store is unavailable");
  drawTrouble({ breakers, awaited });
  drawVerdicts(timelines[Number(one<HTMLInputElement>("#range :checked").value)], Date.parse(started_at));
  drawRoutes(routes);
  drawReceipts(receipts);

  const { count = 0, oldest_age_ms: age = 0 } = unknown ?? {};
  const textContent = `${count.toLocaleString()} unsettled, the oldest for ${span(age)}`;
  Object.assign(one("#unknown-count"), { textContent, className: "badge fault", hidden: count === 0 });
  document.title = count > 0 ? `(${count}) writegate` : "writegate";
}

function showHealth(state: string): void {
  fill(
    Object.assign(one("#health"), {
      className: `badge ${state === "ready" ? "good" : "fault"}`,
      hidden: false,
    }),
    state,
  );
}

function askForToken(fault: string): void {
  one("main").hidden = true;
  one("#health").hidden = true;
  one("#sign-in").hidden = false;
  one("#sign-in-fault").textContent = fault;
  one("#token").focus();
}

/** Starts the console. A link may carry the token in its URL fragment, which a browser never sends to a server. */
function start(): void {
  const [, token] = /^#token=(.+)/.exec(location.hash) ?? [];
  // Percent escapes are decoded one by one, because decoding the whole token would throw if it had a literal `%`.
  // Tokens are ASCII, so no character takes more than one escape.
  if (token) keepToken(token.replace(/%[0-7][\da-f]/gi, decodeURIComponent));
  history.replaceState(null, "", location.pathname);
  void refresh();
}

one<HTMLFormElement>("#sign-in").addEventListener("submit", function (event) {
  event.preventDefault();
  keepToken(one<HTMLInputElement>("#token").value);
  this.reset();
  void refresh();
});
one("#range").addEventListener("change", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
window.addEventListener("hashchange", start);
start();
