import { readFileSync } from "node:fs";
import { SettingsError } from "./parse.ts";

/** PEM texts: the CA to trust, and the gateway's own certificate with its key. */
export interface Certificates {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export function isPem(text: string): boolean {
  return text.includes("-----BEGIN ");
}

/** Returns a setting's PEM text. The setting's value is either the text itself or the name of a file that holds it. */
export function readPem(setting: string, value: string): string {
  if (isPem(value)) return value;
  let text: string;
  try {
    text = new TextDecoder().decode(readFileSync(value));
  } catch (error) {
    // Node's message is not used, because it quotes the value, which may be a private key that lost its first line.
    throw new SettingsError(`${setting}: cannot read the file (${(error as NodeJS.ErrnoException).code})`);
  }
  if (!isPem(text)) throw new SettingsError(`${setting}: ${value} is not a PEM file`);
  return text;
}
