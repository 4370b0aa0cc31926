#!/usr/bin/env node
import { createRequire } from "node:module";
import { printable } from "../journal/terminal.ts";
import { UsageError } from "./flags.ts";
import { exitOnceRead } from "./stdio.ts";

const HELP = `writegate stops duplicate writes to an API that you cannot change.

Usage:
  writegate serve --demo            try it, in front of a small bundled API
  writegate serve --upstream URL    guard the API at URL, on http://127.0.0.1:8080
  writegate mcp -- COMMAND          guard the tool calls of an MCP server that speaks stdio
  writegate writes list             find a gateway's writes, and settle unknown ones
  writegate key [FILE]              print the content key of a body
  writegate conform -- COMMAND      test a port of the key, or any RFC 8785 library
  writegate report [JOURNAL...]     show which writes run twice, and suggest settings
  writegate check --config FILE     check settings, and reach the store and the API
  writegate routes OPENAPI-FILE     draft routes from an OpenAPI document
  writegate receipts                print the SQL for exactly-once writes, or manage their trust
  writegate sidecar                 guard the functions of a program in another language, such as Python

Run writegate COMMAND --help for its options, or writegate --version.
`;

/** Commands are imported on demand, so that a quick one such as `key` does not wait for the server's modules. */
const COMMANDS = new Map<string, () => Promise<{ run(args: string[]): Promise<number> }>>([
  ["serve", () => import("./serve.ts")],
  ["mcp", () => import("./mcp.ts")],
  ["writes", () => import("./writes.ts")],
  ["key", () => import("./key.ts")],
  ["conform", () => import("./conform.ts")],
  ["report", () => import("./report.ts")],
  ["check", () => import("./check.ts")],
  ["routes", () => import("./routes.ts")],
  ["receipts", () => import("./receipts.ts")],
  ["sidecar", () => import("./sidecar.ts")],
]);

/** The exit codes of errors that the user can fix. Any other error is a bug, and is thrown with its stack. */
const EXIT_CODES: Record<string, number> = {
  UsageError: 2,
  SettingsError: 2,
  ProgramError: 2,
  StoreError: 1,
  AdminError: 1,
};

async function main([name, ...args]: string[]): Promise<number> {
  if (name === "--version" || name === "-v") {
    console.log(createRequire(import.meta.url)("../../package.json").version);
    return 0;
  }
  if (name === undefined || ["--help", "-h", "help"].includes(name)) {
    (name ? process.stdout : process.stderr).write(HELP);
    return name ? 0 : 2;
  }
  const load = COMMANDS.get(name);
  if (!load)
    throw new UsageError(`there is no command "${name}". Use one of ${[...COMMANDS.keys()].join(", ")}`);
  return (await load()).run(args);
}

process.exitCode = await main(process.argv.slice(2)).catch((error: Error) => {
  if (!(error.name in EXIT_CODES)) throw error;
  for (const line of error.message.split("\n")) console.error(`writegate: ${printable(line)}`);
  return EXIT_CODES[error.name];
});
await exitOnceRead();
