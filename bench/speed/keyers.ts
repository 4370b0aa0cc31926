export type Keyer = (body: Buffer) => string;

export const KEYER_NAMES = ["writegate", "json-canon", "safe-stable-stringify", "canonicalize"] as const;
export type KeyerName = (typeof KEYER_NAMES)[number];

/** Built code is loaded by its URL, so that this file passes the type check before anything is built. */
const built = <Module>(path: string): Promise<Module> => import(new URL(path, import.meta.url).href);

const { contentKey } = await built<typeof import("../../src/key/index.ts")>("../../dist/key/index.js");
const peers = await built<{ KEYERS: Record<Exclude<KeyerName, "writegate">, Keyer> }>("../dist/keys.js");

const KEYERS: Record<KeyerName, Keyer> = {
  writegate: (body) => contentKey({ operation: "POST", resource: "/orders", body }),
  ...peers.KEYERS,
};

/** Small bodies are keyed in batches of this many bytes, so that reading the clock does not count. */
const BATCH_BYTES = 50_000;

/** Keys the bodies over and over for about `ms`. */
export function megabytesPerSecond(name: KeyerName, bodies: readonly Buffer[], ms: number): number {
  const keyOf = KEYERS[name];
  const bytesPerPass = bodies.reduce((sum, body) => sum + body.length, 0);
  const batch = Math.ceil(BATCH_BYTES / bytesPerPass);
  const start = performance.now();
  let passes = 0;
  do {
    for (const end = passes + batch; passes < end; passes++) for (const body of bodies) keyOf(body);
  } while (performance.now() - start < ms);
  return (passes * bytesPerPass) / (performance.now() - start) / 1000;
}
