import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { need } from "../support/need.ts";
import { ROOT } from "../support/process.ts";

// Other people's drivers and frameworks, which are installed apart so that the quick tests need none of them.

export const PYTHON = `${ROOT}test/receipts/.venv/bin/python`;
export const hasPython = need(
  existsSync(PYTHON),
  "SQLAlchemy, Alembic and Django",
  "python3 -m venv test/receipts/.venv && test/receipts/.venv/bin/pip install -r test/receipts/requirements.txt",
);

export const DRIVERS = `${ROOT}test/receipts/drivers/`;
export const hasDrivers = need(
  existsSync(`${DRIVERS}node_modules/.prisma`),
  "the database drivers for Node",
  "npm ci --ignore-scripts --prefix test/receipts/drivers && npm run generate --prefix test/receipts/drivers",
);
export const driver = createRequire(DRIVERS);
