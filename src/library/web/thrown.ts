/**
 * An answer that a handler gave by throwing, as with a thrown Response, or `redirect()` and `notFound()` in Next.js.
 */
export interface ThrownAnswer {
  /**
   * What the handler threw, as an ordinary Response. The guard uses this Response to work out the write's outcome, and
   * stores it as the write's answer.
   */
  readonly response: Response;
  /**
   * Hands the guard's response to the framework, by returning it or by throwing it, whichever the framework expects.
   */
  deliver(guarded: Response): Response;
}

const NEXT_REDIRECT = /^NEXT_REDIRECT;\w+;(.*);(30[378]);$/s;
const NEXT_STATUS = /^NEXT_HTTP_ERROR_FALLBACK;(40[134])$|^NEXT_NOT_FOUND$/;

/**
 * Returns the answer that a thrown value stands for. Returns undefined for a real error, which leaves the write
 * unknown.
 */
export function answerIn(thrown: unknown): ThrownAnswer | undefined {
  // A thrown Response is taken as the handler's answer only if its `url` is empty, which shows that the application
  // made it. A Response with a URL was fetched from another server, and says nothing about this write's outcome.
  if (thrown instanceof Response && thrown.url === "")
    return {
      response: thrown,
      deliver: (guarded) => {
        // The handler threw its Response, so the framework expects the guard's response to be thrown too.
        throw guarded;
      },
    };

  const digest = String((thrown as { digest?: unknown } | null | undefined)?.digest);
  const refusal = NEXT_STATUS.exec(digest);
  if (refusal)
    return {
      response: new Response(null, { status: Number(refusal[1] ?? 404) }),
      deliver: (guarded) => guarded,
    };

  const [, location, status] = NEXT_REDIRECT.exec(digest) ?? [];
  if (location === undefined) return undefined;
  return {
    // Next.js redirects with a 307 or 308 even after a successful write, but the guard takes those statuses to mean
    // "not applied". So the guard is shown a 302, which counts as applied unless it leads to a login page.
    response: new Response(null, { status: status === "303" ? 303 : 302, headers: { location } }),
    // The caller gets the redirect's original status in place of the 302.
    deliver: (guarded) =>
      guarded.status === 302
        ? new Response(null, { status: Number(status), headers: guarded.headers })
        : guarded,
  };
}
