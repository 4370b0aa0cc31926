import { readFile } from "node:fs/promises";
import { Agent, request } from "undici";
import type { Ms } from "../engine/policy.ts";
import { isUrl, type KeySet, parseKeySet } from "./key-set.ts";

const TIMEOUT: Ms = 3000;

// Keep-alive is off, because key sets are fetched too rarely to reuse a connection.
const dispatcher = new Agent({ pipelining: 0, connectTimeout: TIMEOUT, maxResponseSize: 2 ** 20 });

/** Reads an issuer's public keys from a URL or a file. */
export async function readKeySet(source: string): Promise<KeySet> {
  if (!isUrl(source)) return parseKeySet(await readFile(source));
  const headers = { accept: "application/jwk-set+json, application/json", "user-agent": "writegate" };
  const { statusCode, body } = await request(source, {
    dispatcher,
    headers,
    signal: AbortSignal.timeout(TIMEOUT),
  });
  const bytes = await body.bytes();
  if (statusCode !== 200) throw new Error(`it answered ${statusCode}`);
  return parseKeySet(bytes);
}
