import type { Duplicate } from "../../engine/rules/plan.ts";
import type { Problem, Reason } from "../../flow/problem.ts";
import { plainText } from "../../json/text.ts";
import { html } from "../../util/markup.ts";
import type { Response } from "../channel.ts";
import { navigates } from "./browser.ts";
import type { HeaderList } from "./header-list.ts";
import { ownAnswer, problemAnswer, statusOf, withAdvice } from "./problem-answer.ts";

// A problem's `detail` is written for a programmer. The pages in this file are for a person who has submitted a form.

type Words = readonly [heading: string, advice: string];

const UNREADABLE: Words = [
  "This could not be read",
  "Nothing was submitted. Go back, reload the page, and try again.",
];
const BUSY: Words = [
  "The site is not available right now",
  "Nothing was submitted. Wait a moment, then reload this page to try again.",
];
const IN_DOUBT: Words = [
  "This may or may not have gone through",
  "Before you submit it again, look for a confirmation in your account or your email, or contact the site.",
];
const STILL_RUNNING: Words = [
  "This is still being processed",
  "It may yet go through. Wait a moment, then reload this page to see the result.",
];
const NO_ANSWER: Words = ["The site did not answer", "Wait a moment, then reload this page to try again."];

const WORDS: Record<Reason, Words> = {
  invalid_request: UNREADABLE,
  invalid_json: UNREADABLE,
  body_too_deep: UNREADABLE,
  invalid_encoding: UNREADABLE,
  invalid_request_id: UNREADABLE,
  request_id_required: UNREADABLE,
  token_expired: ["Your session has expired", "Nothing was submitted. Sign in again, then try once more."],
  write_not_found: ["Nothing was found", "There is no record of this submission."],
  body_timeout: ["The upload took too long", "Nothing was submitted. Check your connection, and try again."],
  body_too_large: [
    "This is too large",
    "Nothing was submitted. Go back, and choose a smaller file or less text.",
  ],
  self_duplicate: [
    "This has already been submitted",
    "It went through the first time, so it was not sent again. If you do want a second one, wait a few minutes or change something in the form.",
  ],
  third_party_collision: [
    "The same thing was just submitted",
    "Yours was not sent. Check whether it has been done already. If it has not, wait a few minutes and try again.",
  ],
  request_id_reused: [
    "This form has already been used",
    "Your changes were not sent. Go back and reload the page to get a new form.",
  ],
  in_progress: STILL_RUNNING,
  outcome_unknown: IN_DOUBT,
  upstream_lost: IN_DOUBT,
  upstream_timeout: IN_DOUBT,
  upstream_unreachable: BUSY,
  upstream_unavailable: BUSY,
  store_unavailable: BUSY,
  identity_unavailable: BUSY,
  overloaded: BUSY,
};

/**
 * The wording for a duplicate whose stored answer must not be replayed. The usual page says "it went through", which
 * may be untrue here: the first write may have come from another anonymous person at the same address (`guest`), or may
 * have been undone since (`undone`).
 */
const WITHHELD: Record<NonNullable<Duplicate["withheld"]>, Words> = {
  guest: [
    "This has already been submitted from your network",
    "So it was not sent again. If that was you, it went through the first time. If it was not, or you want a second one, wait a few minutes and try again.",
  ],
  undone: [
    "This has already been submitted",
    "So it was not sent again, but it may have been cancelled since. Check whether it still stands. If it does not, wait a few minutes and try again.",
  ],
};

const POLICY = "default-src 'none'; style-src 'unsafe-inline'";

/** Returns the problem as an HTML page if a browser will show it to a person, and as JSON otherwise. */
export function problemFor(request: HeaderList, problem: Problem): Response {
  return navigates(request) ? problemPage(problem) : problemAnswer(problem);
}

/** Returns the problem as an HTML page. The page shows `requestId`, so that the site's support can find the write. */
export function problemPage(
  problem: Problem,
  requestId?: string,
  withheld?: Duplicate["withheld"],
): Response {
  const { reason, retryable, id } = problem;
  // When the outcome is in doubt, the page normally tells the person to check before submitting again. If the problem
  // is retryable, a retry is safe even if the first attempt went through, so the page tells them to reload instead.
  const usual = retryable && WORDS[reason] === IN_DOUBT ? NO_ANSWER : WORDS[reason];
  const [heading, advice] = withheld ? WITHHELD[withheld] : usual;
  const page = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${heading}</title>
<style>
:root { color-scheme: light dark; font: 1.1rem/1.5 system-ui, sans-serif }
main { max-width: 34rem; margin: 15vh auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; line-height: 1.2 }
</style>
<main>
<h1>${heading}</h1>
<p>${advice}</p>
${id !== undefined && html`<p>Its reference is <b>${plainText(id)}</b>.</p>`}
<p><small>For the site's support: ${reason}${requestId !== undefined && html`, request ${requestId}`}</small></p>
</main>
</html>
`;
  const answer = ownAnswer(problem.status ?? statusOf(reason), page.source, "text/html; charset=utf-8");
  answer.headers.add("Content-Security-Policy", POLICY).add("X-Content-Type-Options", "nosniff");
  return withAdvice(answer, problem);
}
