import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { loadSettings } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { duration } from "../config/values.ts";
import type { HostFacts } from "../mcp/stdio/host.ts";
import { namesSecretMember } from "../secrets/mask.ts";
import { digest } from "../util/digest.ts";
import { usualStore } from "./state-folder.ts";

// This file has the defaults that `writegate mcp` uses for its settings, and for telling its callers apart.

/** The default timeout of a tool call. It is long, because some tools are slow and the MCP host has its own timeout. */
const TIMEOUT = duration.parse("1h");

/**
 * Shortens a server's command line for display, to the program and its script or package, such as `node server.js`. The
 * other arguments are left out, because they may hold a password.
 */
export function shownCommand([program, ...args]: readonly string[]): string {
  const subject = args.find(
    (word) => /^[\w@./\\-]+$/.test(word) && /^[^-].*\.(py|[cm]?[jt]s|jar)$|^(?!-).*(mcp|server)/i.test(word),
  );
  return [basename(program), subject?.startsWith("@") ? subject : subject && basename(subject)]
    .filter(Boolean)
    .join(" ");
}

export function mcpSettings(
  flags: Record<string, unknown>,
  file: string | undefined,
  command: readonly string[],
  warn: (message: string) => void,
): Config {
  const usual = {
    store: usualStore(),
    // The command line is hashed, because it may hold a password.
    api: `${basename(command[0])} ${digest(command)}`,
  };
  const fixed = { ...flags, upstream: "http://stdio.invalid", protocol: "mcp" };
  const config = loadSettings(fixed, process.env, file, undefined, usual);
  const { defaults } = config;
  if (config.routes.length > 0)
    warn(
      `${file}: routes has no effect here. Put the options under defaults, and those of one tool under defaults.tools`,
    );
  return {
    ...config,
    routes: [],
    admin: undefined,
    defaults: { ...defaults, timeout: defaults.timeout ?? TIMEOUT },
  };
}

/**
 * Matches the names of environment variables that say what an MCP server acts on, such as `DATABASE_URL`. Their values
 * become part of the caller's identity.
 */
const TARGET =
  /DATABASE|KUBECONFIG|^PG|(^|_)(DB|UR[LI]|DSN|HOST|ENDPOINT|FILE|DIR|PROFILE|REGION|ACCOUNT|TENANT|PROJECT|WORKSPACE|ORG|TEAM|KEY|PAT)(_|$)/i;
/**
 * Matches environment variables that belong to the desktop or a toolchain, such as `XDG_RUNTIME_DIR`. They do not say
 * what the server acts on, so they stay out of the caller's identity even if they match `TARGET`.
 */
const AMBIENT =
  /^(WRITEGATE|XDG|VSCODE|SSH|GPG|TERM|DBUS|NODE|NPM|NVM|PIP|UV|PYENV|PYTHON|CARGO|RUSTUP|CONDA|MAMBA|HF|GIT|TF)_|SSL|CERT|CACHE|TMP/i;

/**
 * Matches environment variables that name a person, such as `DESK_USER`. Plain `USER` does not match: only some MCP
 * hosts pass it on, so one person would look like two different people when using two hosts.
 */
const PERSON = /(^|_)(USER_?ID|EMAIL)$|(?<!^SUDO)_USER(_?NAME)?$/i;

/**
 * Derives the caller's identity from the MCP server's environment. One command line may be run for two accounts or
 * databases, and a call for one must not be taken for a retry of a call for the other.
 */
export function hostFacts(command: readonly string[], { secrets }: Config): HostFacts {
  const isSecret = (name: string): boolean =>
    namesSecretMember(name, secrets) && !name.startsWith("WRITEGATE_");
  const isTarget = (name: string): boolean =>
    TARGET.test(name) && !AMBIENT.test(name) && /\w/.test(process.env[name] ?? "");
  // Only credentials and variables such as `DATABASE_URL` identify the caller. Many other variables change when the MCP
  // host restarts the server, and would make a retry seem to come from a new caller.
  const names = Object.keys(process.env).filter((name) => isSecret(name) || isTarget(name));
  // A command with a relative path, such as `node server.js`, depends on the working folder. The folder is then part of
  // the caller's identity.
  const isRelative = command.some((word) => !isAbsolute(word) && existsSync(word));
  const facts = [isRelative && process.cwd(), ...names.sort().map((name) => `${name}=${process.env[name]}`)];
  const people = Object.entries(process.env).filter(([name]) => PERSON.test(name) && !AMBIENT.test(name));
  const user = people.length > 0 ? digest(people.sort().flat().map(String)) : "";
  return { hash: digest([JSON.stringify(facts)]), isSecret: names.some(isSecret), user };
}
