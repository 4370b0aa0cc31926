import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";
import { startApi } from "../support/api.ts";
import { need } from "../support/need.ts";
import { ROOT } from "../support/process.ts";

export const executablePath =
  process.env.CHROMIUM ||
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
    .find((path) => existsSync(path));

export const hasChromium = need(executablePath, "Chromium", "put it on PATH, or its path in CHROMIUM");

/** An entry of the built package, as a bundler gives it to a page. An import of Node's is an error. */
export async function bundle(entry) {
  const { outputFiles } = await build({
    stdin: { contents: `export * from "${entry}";`, resolveDir: ROOT },
    bundle: true,
    minify: true,
    platform: "browser",
    format: "iife",
    globalName: "writegate",
    write: false,
  });
  return outputFiles[0].text;
}

/** A page on an origin of its own, with the entry's exports in the global `writegate`. */
export async function pageWith(entry) {
  const site = await startApi({
    usually: ({ response }) =>
      response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>"),
  });
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(site.url);
  await page.addScriptTag({ content: await bundle(entry) });
  return page;
}
