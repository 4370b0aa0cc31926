import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { need } from "../support/need.ts";
import { ROOT } from "../support/process.ts";

export const PYTHON = `${ROOT}test/mcp/.venv/bin/python`;
export const hasPython = need(
  existsSync(PYTHON),
  "the Python SDK for MCP",
  "python3 -m venv test/mcp/.venv && test/mcp/.venv/bin/pip install -r test/mcp/requirements.txt",
);

/** Returns what connects a host on the Python SDK to a command or a URL. */
export function pythonHosts() {
  const child = spawn(PYTHON, [`${ROOT}test/mcp/host.py`], { stdio: ["pipe", "pipe", "ignore"] });
  const exited = once(child, "exit");
  onTestFinished(() => child.stdin.end() && exited);
  const waiting = [];
  createInterface(child.stdout).on("line", (line) => waiting[JSON.parse(line).number](JSON.parse(line)));
  const order = (members) =>
    new Promise((resolve) =>
      child.stdin.write(`${JSON.stringify({ number: waiting.push(resolve) - 1, ...members })}\n`),
    );
  return async (target) => {
    const { number: host } = await order({ target });
    const call = async (name, args = {}, { timeout = undefined } = {}) => {
      const { result, error } = await order({ host, name, args, seconds: timeout && timeout / 1000 });
      if (error) throw new Error(error);
      return result;
    };
    return { call };
  };
}
