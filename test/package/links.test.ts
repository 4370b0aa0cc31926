import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/process.ts";

const pagesIn = (folder) =>
  readdirSync(ROOT + folder)
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(ROOT, folder, name));
const proseOf = (page) => readFileSync(page, "utf8").replace(/```.*?```/gs, "");
const anchorsOf = (page) =>
  (proseOf(page).match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link in the manual leads to a file, and to a heading in it", () => {
  const links = ["", "docs", "spec"].flatMap(pagesIn).flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, file, anchor]) => ({
      page,
      file: file ? join(dirname(page), file) : page,
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(
    links.filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor))),
  ).toEqual([]);
});
