import { idIn, type ParsedAnswer, readAnswer } from "./answer.ts";
import { type Finding, findingOf } from "./finding.ts";
import { type Pacing, pause, pauseMsAfter } from "./pacing.ts";
import { type Description, fixRequest, type GatewayAccess } from "./request.ts";

export interface WriteInit extends Description {
  /**
   * The write's Idempotency-Key. If a job may run more than once, pass the same id on every run, so that the write is
   * made only once. By default the client makes a new UUID, and asks the gateway to match duplicates by content too.
   */
  readonly requestId?: string;
}

/** What became of a write. The body of `response` is always still unread. */
export type WriteResult = { readonly requestId: string } & (
  | {
      readonly outcome: "applied";
      /** True if an earlier request made the write, and this answer is a replay. */
      readonly replayed: boolean;
      /** The API's id for the write. A numeric id is given as a string, so that no digit is lost. */
      readonly id: string | undefined;
      readonly response: Response;
    }
  | { readonly outcome: "collision"; readonly response: Response }
  | {
      /** `rejected` means that this call applied nothing, and `unknown` that the write may have been applied. */
      readonly outcome: "rejected" | "unknown";
      readonly response?: Response;
      /** Why the last attempt got no answer. If an AbortSignal ended the call, this is the signal's `reason`. */
      readonly error?: unknown;
    }
);

type AttemptResult =
  | { readonly answer: ParsedAnswer; readonly finding: Finding; readonly error?: undefined }
  | { readonly answer?: undefined; readonly finding?: undefined; readonly error: unknown };

/**
 * Matches the request ids that the gateway uses exactly as sent: up to 255 printable ASCII characters. The gateway
 * would strip surrounding spaces or quotes, so an id may not start with either, or end with a space.
 */
const REQUEST_ID = /^(?![ "])[ -~]{0,254}[!-~]$/;

export async function write(
  gateway: GatewayAccess,
  pacing: Pacing,
  path: string,
  { requestId: given, ...init }: WriteInit,
): Promise<WriteResult> {
  const requestId = given === undefined ? crypto.randomUUID() : given;
  const { url, ...request } = await fixRequest(gateway, path, init);
  identify(request.headers, requestId);
  // A random request id changes each time the calling program runs, so it cannot reveal a duplicate from an earlier
  // run. `Write-Repeat: false` tells the gateway to stop a write with the same content even though its id is new.
  if (given === undefined && !request.headers.has("write-repeat"))
    request.headers.set("write-repeat", "false");
  const { signal } = init;
  const send = async (): Promise<ParsedAnswer> =>
    readAnswer(await gateway.fetch(url.href, { ...init, ...request }));

  let result: WriteResult = { outcome: "rejected", requestId };
  // The client assumes that the gateway guards the route against duplicates until an answer shows otherwise. Without
  // that assumption, it could never retry a first attempt that got no answer.
  let guarded = true;
  for (let attempt = 1; !signal?.aborted; attempt++) {
    const sent: AttemptResult = await send().then(
      (answer) => ({ answer, finding: findingOf(answer) }),
      (error: unknown) => ({ error }),
    );
    result = latestOf(result, resultOf(sent, result));
    guarded = sent.finding?.guarded ?? guarded;

    const useful = sent.finding?.transient ?? true;
    // On an unguarded route, a retry is safe only if no earlier attempt can have been applied.
    const safe = guarded || result.outcome === "rejected";
    const pauseMs = useful && safe ? pauseMsAfter(attempt, sent.answer?.response, pacing) : undefined;
    if (pauseMs === undefined) return result;
    await pause(pauseMs, signal);
  }
  return result.outcome === "applied" || result.outcome === "collision"
    ? result
    : { ...result, error: signal.reason };
}

function identify(headers: Headers, requestId: string): void {
  if (headers.has("idempotency-key") || headers.has("x-idempotency-key"))
    throw new TypeError("Give a write its id as requestId, not as a header.");
  if (typeof requestId !== "string" || !REQUEST_ID.test(requestId))
    throw new TypeError(
      "A requestId is 1 to 255 printable ASCII characters, without spaces or quotes around.",
    );
  headers.set("idempotency-key", requestId);
}

function resultOf({ answer, finding, error }: AttemptResult, earlier: WriteResult): WriteResult {
  const { requestId } = earlier;
  if (answer === undefined) return { outcome: "unknown", requestId, error };
  const { response } = answer;
  if (finding.outcome === "applied") {
    const replayed = response.headers.get("idempotent-replayed") === "true";
    return { outcome: "applied", requestId, replayed, id: idIn(answer), response };
  }
  // This attempt was not applied, but an earlier one with an unknown outcome may have been. The write then stays
  // unknown, unless the gateway's answer also covers the earlier attempts (`conclusive`).
  const inDoubt = earlier.outcome === "unknown" && !finding.conclusive;
  return { outcome: inDoubt ? "unknown" : finding.outcome, requestId, response };
}

/**
 * Returns the later result, except that an `applied` result is never replaced by another outcome. For example, a write
 * is applied but its answer is cut off, and the retry that should fetch the whole answer fails. The earlier `applied`
 * result is then kept.
 */
function latestOf(earlier: WriteResult, later: WriteResult): WriteResult {
  const keepsEarlier = earlier.outcome === "applied" && later.outcome !== "applied";
  // The discarded body is cancelled to free its connection. Cancelling fails only if the body has already broken off.
  (keepsEarlier ? later : earlier).response?.body?.cancel().catch(() => undefined);
  return keepsEarlier ? earlier : later;
}
