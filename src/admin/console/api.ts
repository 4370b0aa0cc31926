const TOKEN = "writegate-admin-token";
const PATIENCE_MS = 15_000;

/**
 * Thrown if the gateway refused a call to its admin API, which means that the call changed nothing. A call that fails
 * with any other error may have taken effect.
 */
export class Rejected extends Error {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

export function wasRejected(error: unknown, ...reasons: string[]): error is Rejected {
  return error instanceof Rejected && (reasons.length === 0 || reasons.includes(error.reason));
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN) !== null;
}

export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN, token.trim());
}

/**
 * Sends a GET, or a POST if there is a `body`. The message of any error that it throws can be shown to the operator.
 */
export async function call<T>(path: string, body?: string): Promise<T> {
  const token = sessionStorage.getItem(TOKEN) ?? "";
  // A valid token is printable ASCII. Other characters are replaced, because fetch would throw on some of them.
  const headers = { Authorization: `Bearer ${token.replace(/[^!-~]/g, " ")}` };
  const request = { method: body ? "POST" : "GET", headers, body, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(`api/${path}`, request).catch(() => undefined);
  if (response?.status === 204) return undefined as T;
  if (response?.status === 401) {
    sessionStorage.removeItem(TOKEN);
    throw new Rejected("unauthorized", "The gateway refused that token.");
  }
  const answer = await response?.json().catch(() => undefined);
  if (response?.ok && answer) return answer;
  if (!response || response.ok) throw new Error("The gateway does not answer.");
  if (response.status < 500 && answer?.reason) throw new Rejected(answer.reason, answer.detail);
  throw new Error(answer?.detail ?? `The answer had the status ${response.status}.`);
}
