import { describe } from "vitest";
import { scratch } from "../support/scratch.ts";
import { laterSuite, pinned, upgradeSuite } from "./suite.ts";

const copyOf = (name) => () => scratch("writegate.db", pinned(name));

describe.each(["5401493", "dd1ce75"])("of %s", (release) =>
  upgradeSuite(`${release}/sqlite.json`, copyOf(`${release}/sqlite.db`)),
);
laterSuite(copyOf("dd1ce75/sqlite-later.db"));
