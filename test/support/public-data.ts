import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { need } from "./need.ts";

const folder = process.env.TEST_DATA ?? fileURLToPath(new URL("../../../shared/data", import.meta.url));

export const hasPublicData = need(
  existsSync(folder),
  "the public test vectors",
  "docs/development.md says where to get them; set TEST_DATA to their folder",
);

export const publicFile = (path) => readFileSync(join(folder, path));

export const publicFiles = (path) =>
  readdirSync(join(folder, path)).map((name) => ({ name, bytes: publicFile(join(path, name)) }));
