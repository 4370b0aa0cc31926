import { createWriteStream, openSync, type WriteStream } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { loadWithValues } from "../config/load.ts";
import { SettingsError } from "../config/parse.ts";
import { type GuardSettings, NO_UPSTREAM, OF_SOCKETS, openGuard } from "../library/open-guard.ts";
import { linesOf } from "../util/lines.ts";
import { Calls } from "./calls.ts";
import {
  callMessage,
  MAX_LINE_BYTES,
  type OpenMessage,
  openMessage,
  PROTOCOL,
  read,
  type Send,
} from "./messages.ts";

const KINDS: Record<string, string> = { SettingsError: "settings", StoreError: "store" };

/** Serves one client until its input ends. Returns false if it had to stop sooner, after telling the client why. */
export async function serveClient(input: Readable, output: Writable, log: Writable): Promise<boolean> {
  const send: Send = (message) => output.write(`${JSON.stringify(message)}\n`);
  try {
    const lines = linesOf(input, MAX_LINE_BYTES);
    const first = await lines.next();
    if (first.done) return true;
    const open = read(openMessage, first.value);
    if (typeof open === "string") throw new Error(`the first message must be open (${open})`);
    if (open.protocol !== PROTOCOL)
      throw new Error(
        `the client speaks protocol ${open.protocol}, and this sidecar speaks ${PROTOCOL}. Install the same release of both`,
      );
    await serveCalls(open, lines, send, log);
    return true;
  } catch (error) {
    const { name, message } = error as Error;
    send({ type: "error", kind: KINDS[name] ?? "protocol", message });
    return false;
  } finally {
    input.destroy();
  }
}

async function serveCalls(
  open: OpenMessage,
  lines: AsyncIterable<Buffer>,
  send: Send,
  log: Writable,
): Promise<void> {
  const settings = settingsOf(open);
  const journal = open.journal === undefined ? undefined : openJournal(open.journal);
  const guard = await openGuard(settings, { journal, log });
  const calls = new Calls(guard, send);
  send({ type: "ready", protocol: PROTOCOL, maxLineBytes: MAX_LINE_BYTES });
  try {
    for await (const line of lines) {
      if (line.length === 0) continue;
      const message = read(callMessage, line);
      if (typeof message === "string") send({ type: "error", kind: "protocol", message });
      else calls.receive(message);
    }
  } finally {
    calls.abandon();
    await guard.close();
    if (journal) await finished(journal.end()).catch(() => undefined);
  }
}

/** Loads the sidecar's settings. Throws if the program passes a setting for a socket, such as `listen` or `admin`. */
function settingsOf({ settings, config = process.env.WRITEGATE_CONFIG }: OpenMessage): GuardSettings {
  const isOfSockets = (name: string): boolean => name === "admin" || OF_SOCKETS.some((each) => each === name);
  const stray = Object.keys(settings).find(isOfSockets);
  // A sidecar never listens on a port. Each process of a program starts its own sidecar, so they would compete for it.
  if (stray) throw new SettingsError(`${stray}: a sidecar has no socket of its own. Leave it out`);
  try {
    const { values } = loadWithValues({ ...settings, upstream: NO_UPSTREAM }, process.env, config);
    // Socket settings from a settings file are ignored rather than refused, because a gateway may use the same file.
    return Object.fromEntries(Object.entries(values).filter(([name]) => !isOfSockets(name)));
  } catch (error) {
    // `loadWithValues` treats these settings as command-line flags, so its errors start with a prefix such as
    // `--store: `. The program that started the sidecar passed no flags, so the prefix is removed.
    if (error instanceof SettingsError) error.message = error.message.replace(/^--\S+: /gm, "");
    throw error;
  }
}

function openJournal(file: string): WriteStream {
  try {
    return createWriteStream(file, { fd: openSync(file, "a", 0o600) });
  } catch (error) {
    throw new SettingsError(`cannot write the journal: ${(error as Error).message}`);
  }
}
