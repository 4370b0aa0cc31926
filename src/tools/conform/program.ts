import { once } from "node:events";
import { type Child, startChild } from "./child.ts";
import { type Case, type Port, type PortAnswer, parseAnswer, requestLine, resultName } from "./protocol.ts";

/** Thrown if the program under test cannot be started, hangs, or does not follow the protocol. */
export class ProgramError extends Error {
  override readonly name = "ProgramError";
}

interface PendingBatch {
  readonly cases: readonly Case[];
  readonly answers: PortAnswer[];
  readonly timer: NodeJS.Timeout;
  resolve(answers: PortAnswer[]): void;
  reject(error: ProgramError): void;
}

/** Limits the length of an output line, so that a program which never ends its line cannot fill the memory. */
const MAX_LINE = 1024 * 1024;
/** Limits how much of the program's output an error message quotes. */
const QUOTED_CHARACTERS = 2000;
const QUOTED_LINES = 20;
/** How long a program is given to exit after its input is closed. */
const WIND_UP_MS = 2000;

/**
 * An implementation under test that runs in another process, and follows the protocol of `spec/conformance.md` on its
 * standard input and output.
 */
export class Program implements Port {
  private readonly child: Child;
  private readonly timeoutMs: number;
  private question: PendingBatch | undefined;
  private fault: ProgramError | undefined;
  /** How the process ended, once it has. */
  private ending: string | undefined;
  /** True once the program has failed to answer in time. */
  private overdue = false;
  private partialLine = "";
  private stderrTail = "";

  constructor(command: readonly string[], timeoutMs: number) {
    this.timeoutMs = timeoutMs;
    try {
      this.child = startChild(command);
    } catch (error) {
      // Node reports the common reasons for a failed spawn in an `error` event, but throws the others.
      throw new ProgramError(`the program cannot be started: ${(error as Error).message}`);
    }
    const { process } = this.child;
    process.on("error", (error) => this.fail(`cannot be started: ${error.message}`));
    process.on("close", (status, signal) => {
      this.ending = signal ? `was ended by ${signal}` : `exited with status ${status}`;
      if (this.question) this.failUnanswered();
    });
    // A broken pipe is ignored, because the exit or the timeout that follows it gives a more useful message.
    process.stdin.on("error", () => undefined);
    process.stdout.setEncoding("utf8").on("data", (chunk: string) => this.read(chunk));
    process.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      this.stderrTail = (this.stderrTail + chunk).slice(-QUOTED_CHARACTERS);
    });
  }

  ask(cases: readonly Case[]): Promise<PortAnswer[]> {
    if (this.fault) return Promise.reject(this.fault);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.probe(), this.timeoutMs);
      this.question = { cases, answers: [], timer, resolve, reject };
      if (this.ending) this.failUnanswered();
      else this.child.process.stdin.write(`${cases.map(requestLine).join("\n")}\n`);
    });
  }

  /** Closes the program's input and waits for it to exit. Throws if the program has broken the protocol at any time. */
  async finish(): Promise<void> {
    if (!this.fault) await this.windUp();
    if (this.partialLine) this.fail("wrote more than it was asked for", this.partialLine);
    if (this.fault) throw this.fault;
  }

  kill(): void {
    this.child.kill();
  }

  private read(chunk: string): void {
    const lines = (this.partialLine + chunk).split("\n");
    this.partialLine = lines.pop() ?? "";
    for (const line of lines) this.take(line);
    if (this.partialLine.length > MAX_LINE) this.fail("floods its output with one endless line");
  }

  private take(line: string): void {
    const { question } = this;
    if (!question) {
      this.fail("wrote more lines than it was asked for", line);
      return;
    }
    const { cases, answers, timer } = question;
    const input = cases[answers.length];
    const answer = parseAnswer(line, input);
    if (!answer) {
      this.fail(`wrote a line that is not {"${resultName(input)}": "…"} or {"error": …}`, line);
    } else if (this.overdue) {
      this.fail(
        `answered only after ${this.timeoutMs / 1000} s, when its input was closed. It seems to buffer ` +
          "its output or its input: answer each line as it comes, and flush",
      );
    } else if (answers.push(answer) < cases.length) {
      timer.refresh();
    } else {
      clearTimeout(timer);
      this.question = undefined;
      question.resolve(answers);
    }
  }

  private async probe(): Promise<void> {
    this.overdue = true;
    // Closing the program's input makes it flush its output. If the overdue answers arrive then, the error can blame
    // buffering instead of slowness.
    await this.windUp();
    this.failUnanswered();
  }

  private async windUp(): Promise<void> {
    if (this.ending) return;
    const { process } = this.child;
    process.stdin.end();
    await once(process, "close", { signal: AbortSignal.timeout(WIND_UP_MS) }).catch(() => undefined);
  }

  private failUnanswered(): void {
    if (this.partialLine) this.fail("did not end its line", this.partialLine);
    else if (this.overdue)
      this.fail(`gave no answer in ${this.timeoutMs / 1000} s. If it is slow, raise --timeout`);
    else this.fail(`${this.ending} before it answered`);
  }

  /** Records why the program failed. Only the first failure is kept, because later ones are its consequences. */
  private fail(what: string, output?: string): void {
    if (this.fault) return;
    const { question } = this;
    const started = this.child.process.pid !== undefined;
    const stderr = this.stderrTail.split(/\r?\n/).filter(Boolean).slice(-QUOTED_LINES);
    const lines = [
      `the program ${what}`,
      ...(question && started ? [`  input   ${requestLine(question.cases[question.answers.length])}`] : []),
      ...(output === undefined ? [] : [`  output  ${output.slice(0, QUOTED_CHARACTERS)}`]),
      ...stderr.map((line) => `  stderr  ${line}`),
    ];
    this.fault = new ProgramError(lines.join("\n"));
    this.question = undefined;
    clearTimeout(question?.timer);
    question?.reject(this.fault);
  }
}
