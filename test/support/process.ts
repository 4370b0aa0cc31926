import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { startApi } from "./api.ts";
import { clientOf } from "./client.ts";
import { journalLines, newStore } from "./gateway.ts";
import { scratch } from "./scratch.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = `${ROOT}dist/cli/main.js`;

export function run(command, args, { input = "", ...options } = {}) {
  return new Promise((resolve) => {
    const child = execFile(command, args, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.on("error", () => undefined).end(input);
  });
}

export const writegate = (args, options) => run(process.execPath, [CLI, ...args], options);

/** `writegate serve` as a process of its own. */
export async function serve(args, { command = [process.execPath, CLI], env = {}, cwd = scratch() } = {}) {
  const [program, ...before] = command;
  const child = spawn(program, [...before, "serve", ...args], {
    cwd,
    env: { ...process.env, WRITEGATE_LISTEN: "127.0.0.1:0", ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      output[name] += chunk;
    });
  }
  const exited = once(child, "close").then(([code]) => code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  await expect.poll(() => output.stderr).toMatch(/listening on \S+\n/);
  const [, url] = /listening on (\S+)/.exec(output.stderr);
  return {
    ...clientOf(url),
    child,
    exited,
    output,
    journal: (count) => journalLines(() => output.stdout, count),
  };
}

export const serveWith = (settings) =>
  serve(["--config", scratch("settings.json", JSON.stringify(settings))]);

/** An API, and a gateway process in front of it whose lease soon runs out. */
export async function gatewayProcess(more = {}) {
  const api = await startApi();
  const settings = { upstream: api.url, ...newStore(), lease: "1500ms", ...more };
  return { api, settings, gate: await serveWith(settings) };
}
