import { readFile } from "node:fs/promises";
import { dirname, extname, join } from "node:path";
import type { FastifyInstance } from "fastify";
import { builtFile } from "../util/built-file.ts";

/**
 * Security headers for every answer of the admin listener. They make the browser block resources from other origins, as
 * well as inline scripts and styles. They also forbid showing the page in a frame, and assigning strings to properties
 * such as `innerHTML`.
 */
export const SAFETY_HEADERS = {
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "no-referrer",
  "Cache-Control": "no-store",
};

const SCRIPTS = [
  "main",
  "api",
  "chart",
  "compare",
  "difference",
  "dom",
  "incident-row",
  "incidents",
  "receipts",
  "routes",
  "row",
  "rows",
  "trouble",
  "write-row",
  "writes",
];
const FILES = [
  "contract.js",
  "console/style.css",
  "console/icon.svg",
  ...SCRIPTS.map((name) => `console/${name}.js`),
];
const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".svg": "image/svg+xml",
};

/**
 * Serves the web console's static files. They hold no data, so they need no token. If an application has bundled
 * writegate, for example with esbuild, these files are missing and no console is served.
 */
export async function pages(app: FastifyInstance): Promise<void> {
  const contract = builtFile("#admin-contract");
  if (contract === undefined) return;
  const serve = (path: string, file: string): unknown =>
    app.get(path, async (_request, reply) =>
      reply
        .type(`${TYPES[extname(file)]}; charset=utf-8`)
        .send(await readFile(join(dirname(contract), file))),
    );
  serve("/", "console/index.html");
  for (const file of FILES) serve(`/${file}`, file);
}
