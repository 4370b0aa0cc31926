import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isMap, isNode, isScalar, LineCounter, parseDocument, visit } from "yaml";
import { type Locator, SettingsError } from "./parse.ts";
import { isPem } from "./pem.ts";
import { KEY_PAIRS } from "./schema.ts";

export interface SettingsFile {
  readonly values: Record<string, unknown>;
  readonly locator: Locator;
}

const QUOTE_STARS = 'put a value that starts with * in quotes, as in match: "* /uploads/*"';
const FILE_SETTINGS = [
  ...["store", "storeCa", "upstreamCa"].map((name) => [name]),
  ...KEY_PAIRS.flatMap((name) => ["cert", "key"].map((part) => [name, part])),
];

/** Reads a settings file in YAML or JSON. */
export function readSettingsFile(file: string): SettingsFile {
  const lines = new LineCounter();
  const document = parseDocument(readText(file), { lineCounter: lines, prettyErrors: false, merge: true });
  const place = (offset: number): string => `${file}:${lines.linePos(offset).line}`;
  const [fault] = document.errors;
  if (fault) {
    const fix = fault.code === "BAD_ALIAS" ? QUOTE_STARS : fault.message;
    throw new SettingsError(`${place(fault.pos[0])}: ${fix}`);
  }

  const files = FILE_SETTINGS.map((path) => document.getIn(path, true));
  visit(document, {
    Pair: (_place, { key, value }) => {
      if (isScalar(key) && key.value === "jwks") files.push(value);
    },
  });
  // Relative paths are resolved against the settings file. Otherwise a start from another folder would open another
  // store, which knows of no earlier write.
  for (const node of files) {
    if (!isScalar(node) || typeof node.value !== "string") continue;
    if (!isPem(node.value) && !/:\/\/|^:memory:$|^rediss?[:+]|^postgres(ql)?:/i.test(node.value))
      node.value = resolve(dirname(file), node.value.trim());
  }

  const locator: Locator = (path) => {
    const node = document.getIn(path, true);
    if (isNode(node) && node.range) return place(node.range[0]);
    return path.length > 1 ? locator(path.slice(0, -1)) : undefined;
  };
  if (document.contents !== null && !isMap(document.contents)) {
    throw new SettingsError(`${file}: use names and values, such as upstream: http://127.0.0.1:3000`);
  }
  try {
    const { defaults, routes, ...rest } = document.toJS() ?? {};
    // YAML reads `defaults:` or `routes:` as null if all lines below it are commented out.
    return { values: { ...rest, defaults: defaults ?? {}, routes: routes ?? [] }, locator };
  } catch (error) {
    throw new SettingsError(`${file}: ${(error as Error).message}: ${QUOTE_STARS}`);
  }
}

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file)).replace(/\r\n?/g, "\n");
  } catch (error) {
    const cause = error instanceof TypeError ? "it is not UTF-8. Save it as UTF-8" : (error as Error).message;
    throw new SettingsError(`cannot read ${file}: ${cause}`);
  }
}
