const TOKEN = "writegate-admin-token";

export class Unauthorized extends Error {}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN) !== null;
}

export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN, token.trim());
}

/** A GET, or a POST of `body`. What it throws is fit to show. */
export async function call<T>(path: string, body?: string): Promise<T> {
  const token = sessionStorage.getItem(TOKEN) ?? "";
  // No token has other characters, and fetch would throw on some.
  const headers = { Authorization: `Bearer ${token.replace(/[^!-~]/g, " ")}` };
  const request = { method: body ? "POST" : "GET", headers, body, signal: AbortSignal.timeout(15_000) };
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.status === 401) {
    sessionStorage.removeItem(TOKEN);
    throw new Unauthorized("The gateway refused that token.");
  }
  const answer = await response.json().catch(() => undefined);
  if (!response.ok) throw new Error(answer?.detail ?? `The answer had the status ${response.status}.`);
  return answer;
}
