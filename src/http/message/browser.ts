import type { HeaderList } from "./header-list.ts";

/**
 * Returns true if a browser sent the request. Sec-Fetch-Mode alone does not show that, as Node's `fetch` sends it too.
 */
export function isBrowser(headers: HeaderList): boolean {
  return (
    headers.get("user-agent")?.startsWith("Mozilla/") === true ||
    headers.get("sec-fetch-mode") === "navigate" ||
    headers.get("sec-fetch-site") !== undefined ||
    headers.get("origin") !== undefined
  );
}

/**
 * Returns true if a browser will show the answer to a person, as it does after a link is followed or a form is
 * submitted. Returns false if the answer goes to a script.
 */
export function navigates(headers: HeaderList): boolean {
  if (headers.get("sec-fetch-mode") === "navigate") return true;
  // A browser sends no Sec-Fetch headers to a plain http:// site, so there the Accept header has to decide.
  const accept = headers.get("accept");
  if (!accept?.startsWith("text/html") || headers.get("sec-fetch-dest") === "empty") return false;
  return accept.includes("application/xhtml+xml") || isBrowser(headers);
}
