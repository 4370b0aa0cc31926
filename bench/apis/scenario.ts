import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { pathOf } from "./programs.ts";
import type { Sandbox } from "./sandbox.ts";

export const MB = 1024 * 1024;

/**
 * Why `strict` may stop an operation: its caller's equal request just before, another caller's, or a stated limit.
 * The limits are malformed JSON, and a repeat after an undo that no path or verb shows.
 */
export type Stop = "repeat" | "collision" | "limit";

export interface Addresses {
  /** Where the server listens. Set-up, and reading what is stored, go there. */
  readonly direct: URL;
  /** Where its users find it: the gateway, if there is one. */
  readonly front: URL;
}

/** Starts a fresh server, and uses it. */
export type Scenario = (sandbox: Sandbox, addresses: Addresses) => Promise<Observation[]>;

export interface Operation {
  readonly name: string;
  readonly stop?: Stop;
  /** Gives what the client saw. */
  act(): Promise<unknown>;
  /** Reads only what this operation is about, so that one refusal makes one difference. */
  stored?(): Promise<unknown>;
}

export interface Observation {
  readonly name: string;
  readonly stop?: Stop | null;
  /** In milliseconds since 1970, to find its lines in the journal. */
  readonly began: number;
  readonly saw: unknown;
  readonly stored: unknown;
}

export async function observe(operations: readonly Operation[]): Promise<Observation[]> {
  const observations: Observation[] = [];
  const failure = (error: Error): object => ({ failed: error.message });
  for (const { name, stop, act, stored } of operations) {
    // The journal's times are rounded, so the boundary needs room on both sides.
    await sleep(5);
    const began = Date.now();
    await sleep(5);
    const saw = await act().catch(failure);
    observations.push({ name, stop, began, saw, stored: await stored?.().catch(failure) });
  }
  return observations;
}

/** Runs a scenario whose client is a Python library. `scenario.py` is its `observe`. */
export async function observePython(
  sandbox: Sandbox,
  file: string,
  { direct, front }: Addresses,
  env: Record<string, string>,
): Promise<Observation[]> {
  const command = ["python", pathOf(file), direct.origin, front.origin];
  return JSON.parse(await sandbox.run(command, { env }));
}

export async function inTurn<Item>(items: Item[], act: (item: Item) => Promise<unknown>): Promise<unknown[]> {
  const results: unknown[] = [];
  for (const item of items) results.push(await act(item));
  return results;
}

/** Do, undo, do. */
export async function toggle<Done>(
  on: () => Promise<Done>,
  off: (done: Done) => Promise<unknown>,
): Promise<unknown[]> {
  const first = await on();
  return [first, await off(first), await on()];
}

export const twice = (act: () => Promise<unknown>): Promise<unknown[]> => inTurn([1, 2], act);

/** Bytes that are the same in every run, and that do not compress. */
export const noise = (seed: string, length: number): Buffer =>
  createHash("shake256", { outputLength: length }).update(seed).digest();

export const digest = (bytes: Uint8Array | string): string =>
  createHash("sha256").update(bytes).digest("hex").slice(0, 12);
