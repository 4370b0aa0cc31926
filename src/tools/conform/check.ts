import fc from "fast-check";
import { coreCase, fullCase, jcsCase } from "./generators/index.ts";
import { rightAnswer } from "./oracle.ts";
import { agree, type Case, type Level, type Port, type PortAnswer } from "./protocol.ts";
import type { Vector } from "./vectors.ts";

export interface Disagreement {
  readonly input: Case;
  readonly expected: PortAnswer;
  readonly actual: PortAnswer;
}

export interface FailedVector extends Disagreement {
  readonly name: string;
}

export interface Round {
  readonly level: Level;
  readonly seed: number;
  readonly runs: number;
}

export interface FailedCase extends Disagreement {
  /** How many cases were answered correctly before this one. */
  readonly agreed: number;
  /** The settings for a short rerun that ends with this case, so that the failure can be reproduced quickly. */
  readonly replay: Round;
}

const CASES: Record<Level, fc.Arbitrary<Case>> = { jcs: jcsCase, core: coreCase, full: fullCase };

/**
 * The number of cases sent at once. A batch and its answers fit in the pipes' buffers, so the program under test can
 * work on one batch while the next is generated.
 */
const BATCH = 200;

/** Limits the steps taken to shrink a failing case. Each step is a round trip to a program that may be slow. */
const MAX_SHRINKS = 10_000;

export async function checkVectors(port: Port, vectors: readonly Vector[]): Promise<FailedVector[]> {
  const answers = await port.ask(vectors.map(({ input }) => input));
  return vectors
    .map((vector, index) => ({ ...vector, actual: answers[index] }))
    .filter(({ input, expected, actual }) => !agree(input, expected, actual));
}

/**
 * Sends random cases to the port, which is the implementation under test, until it gives a wrong answer. Returns that
 * case without shrinking it, or undefined if every answer was right.
 */
export async function checkCases(
  port: Port,
  round: Round,
  onProgress: (agreed: number) => void,
): Promise<FailedCase | undefined> {
  let batch = batchOf(round);
  for (let agreed = 0; agreed < round.runs; ) {
    const { cases, rest, seed } = batch;
    const answered = port.ask(cases);
    const rightAnswers = cases.map(rightAnswer);
    batch = batchOf(rest);
    const answers = await answered;

    const at = cases.findIndex((input, index) => !agree(input, rightAnswers[index], answers[index]));
    if (at !== -1) {
      const found = { input: cases[at], expected: rightAnswers[at], actual: answers[at] };
      return { ...found, agreed: agreed + at, replay: { ...round, seed, runs: at + 1 } };
    }
    agreed += cases.length;
    onProgress(agreed);
  }
  return undefined;
}

/**
 * Generates the next batch of test cases. Each batch has its own seed, so that a failing case can be reproduced without
 * generating all the earlier batches.
 */
function batchOf({ level, seed, runs }: Round): { cases: Case[]; seed: number; rest: Round } {
  const cases = fc.sample(CASES[level], { seed, numRuns: Math.min(runs, BATCH) });
  // The next seed comes from a linear congruential generator that visits all 2^32 values. Simply adding one would make
  // rounds with neighbouring seeds share nearly all their cases.
  const next = (Math.imul(seed, 0x2c9277b5) + 0x3c6ef35f) >>> 0;
  return { cases, seed, rest: { level, seed: next, runs: runs - cases.length } };
}

/** Shrinks a failing case to the smallest one that the implementation under test still answers wrongly. */
export async function shrink(port: Port, failed: FailedCase): Promise<FailedCase> {
  const { level, seed, runs } = failed.replay;
  let smallest = failed;
  const property = fc.asyncProperty(fc.limitShrink(CASES[level], MAX_SHRINKS), async (input) => {
    const expected = rightAnswer(input);
    // If the implementation under test crashes on a smaller case, that case counts as passed. Shrinking then ends
    // normally, and reports the smallest wrong answer that was found before the crash.
    const [actual] = await port.ask([input]).catch(() => [expected]);
    if (agree(input, expected, actual)) return true;
    smallest = { ...failed, input, expected, actual };
    return false;
  });
  await fc.check(property, { seed, path: String(runs - 1), numRuns: 1 });
  return smallest;
}
