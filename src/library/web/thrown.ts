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
   * Hands the guard's response, `guarded`, to the framework:
   * - If the handler threw a Response, this throws `guarded`, because the framework expects a thrown Response.
   * - If the handler called Next.js's `redirect()` or `notFound()`, this returns `guarded`, with a redirect's original
   *   status put back.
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
  // Next.js's `redirect()` gives a 307 or 308 even after a successful write. The guard takes those statuses to mean
  // "not applied", and would let a retry run the write again. So the guard is shown a 302 instead. A 302 counts as
  // applied, unless it leads to a login page. `deliver` puts the original status back.
  return {
    response: new Response(null, { status: status === "303" ? 303 : 302, headers: { location } }),
    deliver: (guarded) =>
      guarded.status === 302
        ? new Response(null, { status: Number(status), headers: guarded.headers })
        : guarded,
  };
}
