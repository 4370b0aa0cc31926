import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { behindServe, host, textOf, through, verdictOf } from "./host.ts";
import { hasPython, PYTHON, pythonHosts } from "./python.ts";

// The three incidents, with no settings, before a FastMCP server.

const SLOW = 120_000;

describe.runIf(hasPython).each([
  ["TypeScript", "stdio"],
  ["TypeScript", "HTTP"],
  ["Python", "stdio"],
  ["Python", "HTTP"],
])("a %s host over %s", (language, transport) => {
  test(
    "commits each incident once, and gets fresh polls",
    async () => {
      const folder = scratch();
      const command = [PYTHON, `${ROOT}test/mcp/billing.py`, folder];
      const target =
        transport === "stdio"
          ? through(join(folder, "store.db"), command)
          : await behindServe((port) => [...command, port]);
      const connect = language === "Python" ? pythonHosts() : host;
      const [agent, other] = await Promise.all([connect(target), connect(target)]);
      const rows = () =>
        existsSync(join(folder, "rows"))
          ? readFileSync(join(folder, "rows"), "utf8").split("\n").length - 1
          : 0;

      // One call is dispatched through two processes, of which the second comes after the first has its answer.
      const first = await agent.call("refund", { order: 1 });
      // The first gateway stores the delivery just after it, so a further round trip there puts the calls in order.
      await agent.call("status");
      const second = await other.call("refund", { order: 1 });
      expect([verdictOf(first), verdictOf(second), rows()]).toEqual(["ran", "self_duplicate", 1]);
      expect(textOf(second)).toContain("Refunded: re_1");
      expect(textOf(second)).toContain(second._meta["writegate/ticket"]);

      // A tool commits and says "try again". The agent checks with a tool that has no hints.
      for (const id of [7, 8, 9])
        expect(textOf(await agent.call("subscribe", { agent: id }))).toContain("Try again");
      expect(textOf(await agent.call("status"))).toBe("4");
      for (const args of [{ agent: 7 }, { agent: 8 }, { agent: 9 }, { agent: 7, plan: "basic" }])
        expect(verdictOf(await agent.call("subscribe", args))).toBe("outcome_unknown");
      expect([verdictOf(await agent.call("subscribe", { agent: 7, plan: "gold" })), rows()]).toEqual([
        "ran",
        5,
      ]);
      expect(textOf(await agent.call("status"))).toBe("5");

      // A call times out, and another process retries it in other words.
      writeFileSync(join(folder, "hold"), "");
      await expect(
        agent.call("refund", { order: 2, reason: "it came late" }, { timeout: 1000 }),
      ).rejects.toThrow(/timed out/i);
      await expect.poll(rows).toBe(6);
      await agent.call("status");
      const reworded = { order: 2, reason: "the parcel was late" };
      const retry = other.call("refund", reworded);
      rmSync(join(folder, "hold"));
      const held = await retry;
      expect([verdictOf(held), rows()]).toEqual(["self_duplicate", 6]);
      expect(textOf(held)).toMatch(/differs only in "reason".*\n.*Refunded: re_6\n/);

      await other.call("writegate_allow", { ticket: held._meta["writegate/ticket"] });
      expect([verdictOf(await other.call("refund", reworded)), rows()]).toEqual(["ran", 7]);
    },
    SLOW,
  );
});
