export interface Pacing {
  /** The most times that one write is sent. Default: 5. */
  readonly attempts: number;
  /** The upper limit of the first pause between attempts, in ms. The limit doubles with each attempt. Default: 500. */
  readonly backoffMs: number;
  /** The limit of any pause, in ms. If `Retry-After` asks for more, the client stops retrying. Default: 60,000. */
  readonly maxPauseMs: number;
}

/** The longest delay that `setTimeout` supports. With a longer one, it fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export function resolvePacing({
  attempts = 5,
  backoffMs = 500,
  maxPauseMs = 60_000,
}: Partial<Pacing>): Pacing {
  if (!Number.isInteger(attempts) || attempts < 1)
    throw new RangeError("attempts is a whole number, from 1.");
  if (![backoffMs, maxPauseMs].every((ms) => ms >= 0 && ms <= MAX_TIMER_MS))
    throw new RangeError(`backoffMs and maxPauseMs are from 0 to ${MAX_TIMER_MS}.`);
  return { attempts, backoffMs, maxPauseMs };
}

/** Returns how long to wait after the given attempt, or undefined if no further attempt should be made. */
export function pauseMsAfter(
  attempt: number,
  response: Response | undefined,
  pacing: Pacing,
): number | undefined {
  const askedMs = retryAfterMs(response?.headers.get("retry-after") ?? "");
  if (attempt >= pacing.attempts || askedMs > pacing.maxPauseMs) return undefined;
  // Jitter is added to Retry-After, because otherwise all callers that got the same value would come back together.
  const spanMs = Math.min(pacing.backoffMs * 2 ** (attempt - 1), pacing.maxPauseMs - askedMs);
  return askedMs + spanMs * (0.5 + Math.random() / 2);
}

/** Parses Retry-After, which holds either seconds or a date (RFC 9110, 10.2.3). */
function retryAfterMs(value: string): number {
  const ms = /^\d+(?:\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(ms) ? 0 : Math.max(ms, 0);
}

/** Waits for `ms` milliseconds, or until the signal aborts. */
export function pause(ms: number, signal: AbortSignal | null | undefined): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", end);
  });
}
