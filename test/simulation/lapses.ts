// When an earlier commit no longer stands for a request with the same content, as `spec/protocol.md` has it.
// Faults leave doubt, so there are two questions: may the request run, and must it?

/** The store's clock never repeats a moment, so it runs a little ahead of the scheduler's. */
const TICK = 1;
/** A healthy store has a change within this time. */
const STORE_TRIP = 35;
/** A write that is answered so soon leaves its gateway time to say so, within the 200 ms that others wait. */
const PROMPT = 120;
/** So long after its last fault, a gateway has saved what it had to. */
const RECOVERY = 5000;

/** Why the request may run although this commit was made, if it may. */
export function mayRun(history, request, commit) {
  // A resend finishes what its first attempt began, and has the same right to run.
  return history.requests
    .filter(({ job, write }) => job.caller === request.job.caller && write.requestId === request.sentAs)
    .concat(request)
    .map((attempt) => excuseOf(history, attempt, commit, request.reachedApiAt))
    .find(Boolean);
}

function excuseOf(history, request, commit, sentAt) {
  const { window, unknownWindow, answeredWindow } = request.job.route;
  const age = sentAt - commit.request.reachedApiAt;
  if (age + TICK >= (commit.disclosed ? window : unknownWindow)) return "after its window";

  const [answer] = deliveries(history, commit);
  const repeats = ({ arrivedAt }) => answer && arrivedAt >= answer.at + Math.max(answeredWindow - TICK, 0);
  if (repeats(request) && !request.saysRetry) return "after its answer";
  if (turnedAwayBefore(history, request).some(repeats)) return "after a repeat was turned away";

  const counts = ({ job }) => job.isProof || !isKnownLost(history, request, commit);
  return possibleUndoings(history, commit).some(counts) ? "after its undoing" : undefined;
}

function possibleUndoings(history, commit) {
  return history.requests.filter(
    (other) =>
      other.job.undoes?.(commit) &&
      other.arrivedAt > commit.request.arrivedAt &&
      (other.refused === false || history.metTrouble(other)),
  );
}

/** Why the request must not be answered with this commit, if it must not. */
export function mustRun(history, request, commit) {
  if (commit.request.arrivedAt < history.rolledBackAt) return undefined;
  const storedBy = history.storedBy(commit);
  const { window, unknownWindow } = request.job.route;
  // Without a first answer it may have been confirmed late, and then matches for as long as an unknown write.
  const isFirst = (answer) => answer.verdict === "applied" && !history.metTrouble(answer.request);
  const lasts = history.answersAbout(commit).some(isFirst) ? window : Math.max(window, unknownWindow);
  if (request.arrivedAt > storedBy + lasts + TICK) return "after its window";
  if (surelyRepeats(history, request, commit)) return "after its answer";

  const first = deliveries(history, commit).find(isFirst);
  const wasAnswered = first !== undefined && !first.request.wasCutOff && canKnowOf(history, request, first);
  const undid = (other) =>
    other.job.undoes?.(commit) &&
    (other.job.isProof || wasAnswered) &&
    other.request.arrivedAt >= storedBy &&
    history.storedBy(other) <= request.arrivedAt;
  return history.commits.some(undid) ? "after its undoing" : undefined;
}

function surelyRepeats(history, request, commit) {
  const { answeredWindow, window } = request.job.route;
  const answers = deliveries(history, commit);
  if (answeredWindow >= window || answers.length === 0) return false;
  // Of several answers, any may be the first to reach the store.
  const repeatsFrom = answers.at(-1).at + (answeredWindow && answeredWindow + TICK);
  const isNoted = (first) =>
    first.gateway === request.gateway && first.endedAt <= request.arrivedAt && first.refused === true;
  const firsts = request.saysRetry ? turnedAwayBefore(history, request).filter(isNoted) : [request];
  const isCalm = (first) =>
    first === request || !history.wasTroubled(first.gateway, first.arrivedAt, Infinity);
  return firsts.some(
    (first) => first.arrivedAt >= repeatsFrom && isCalm(first) && canKnowOf(history, request, answers[0]),
  );
}

/** The first attempts with this request's content that were not applied, of which it may be the retry. */
function turnedAwayBefore(history, { job, saysRetry }) {
  const wasTurnedAway = ({ verdict, refused }) =>
    refused === true || ["not-applied", "store_unavailable", "overloaded", undefined].includes(verdict);
  const isAlike = (other) => other.content === job.content && other.caller === job.caller;
  return history.requests.filter(
    (other) =>
      saysRetry &&
      !other.saysRetry &&
      (other.refused !== false || other.isVoided) &&
      isAlike(other.job) &&
      wasTurnedAway(other),
  );
}

/** Whether the request must get the commit's lost answer. It must not if that success may no longer hold. */
export function isOwedReplay(history, request, commit) {
  if (!request.job.route.replaysLost || commit === undefined) return false;
  return isKnownLost(history, request, commit) && possibleUndoings(history, commit).length === 0;
}

/** Whether the commit's first answer is known to have been lost, and none has gone out since. */
function isKnownLost(history, request, commit) {
  const first = commit.request;
  const isKnown =
    first.verdict === "applied" && first.wasCutOff && request.arrivedAt > first.endedAt + STORE_TRIP;
  const isCalm = !history.wasTroubled(first.gateway, first.arrivedAt, request.arrivedAt);
  const isReplayed = history
    .answersAbout(commit)
    .some((each) => each.verdict === "replay" && !each.request.wasCutOff);
  return isKnown && isCalm && !isReplayed;
}

/** Whether the request's gateway can know that this answer was delivered. */
function canKnowOf(history, request, answer) {
  const { gateway, arrivedAt } = answer.request;
  if (gateway === request.gateway) return true;
  const since = request.arrivedAt - answer.at;
  if (since > RECOVERY && !history.wasTroubled(gateway, request.arrivedAt - RECOVERY, request.arrivedAt))
    return true;
  if (history.wasTroubled(gateway, arrivedAt, answer.at + STORE_TRIP)) return false;
  // A gateway waits for news of a first answer, which it can expect, but not for that of a replay.
  const isAwaited = answer.verdict === "applied" && answer.at - answer.request.reachedApiAt < PROMPT;
  return since > STORE_TRIP || (isAwaited && !history.metTrouble(request));
}

function deliveries(history, commit) {
  return history
    .answersAbout(commit)
    .filter(({ delivered, verdict }) => delivered && verdict !== "self_duplicate");
}
