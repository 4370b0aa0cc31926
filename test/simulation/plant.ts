import { readFileSync } from "node:fs";
import { build } from "esbuild";
import { expect } from "vitest";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

/** The product's own source, with one piece of text changed. */
export async function planted(file, before, after) {
  const path = `${ROOT}src/${file}`;
  const source = readFileSync(path, "utf8");
  expect(source).toContain(before);
  const load = (module) =>
    module.path === path ? { contents: source.replace(before, after), loader: "ts" } : undefined;
  const outfile = scratch("planted.mjs");
  const plugins = [{ name: "plant", setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, load) }];
  await build({
    entryPoints: [`${ROOT}test/simulation/code.ts`],
    bundle: true,
    format: "esm",
    platform: "node",
    outfile,
    plugins,
  });
  return import(outfile);
}
