import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ADMIN, adminOf } from "../support/admin.ts";
import { json, startApi } from "../support/api.ts";
import { clientOf } from "../support/client.ts";
import { newStore } from "../support/gateway.ts";
import { serve, writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { storedBytes } from "../support/stored.ts";

const [OLD_KEY, NEW_KEY] = ["the-old-key-0123456789", "the-new-key-0123456789"];

/** A gateway process, with a settings file of its own. */
async function running(settings) {
  const file = scratch("settings.json", JSON.stringify(settings));
  const gate = await serve(["--config", file]);
  const endings = () => gate.output.stderr.match(/reloaded the settings|the reload was refused/g) ?? [];
  const save = (changes) => writeFileSync(file, JSON.stringify({ ...settings, ...changes }));
  const reload = async () => {
    const before = endings().length;
    gate.child.kill("SIGHUP");
    await expect.poll(endings).toHaveLength(before + 1);
    return endings().at(-1);
  };
  return { ...gate, save, reload, check: () => writegate(["check", "--config", file]) };
}

test("storeKey is rotated on two running gateways by the steps in docs/deploy.md, and no retry loses its replay", async () => {
  const api = await startApi({
    usually: ({ response, id }) => json(response, 201, { id, note: `answer ${id}` }),
  });
  const settings = { upstream: api.url, ...newStore(), ...ADMIN, storeKey: OLD_KEY };
  const gates = [await running(settings), await running(settings)];
  const send = (gate, n) => gate.post("/refunds", { n }, { id: `K${n}` });

  let sent = 0;
  /** Each gateway takes a new write. Then every write from `first` on is retried at both. */
  const writeAndRetry = async (first = 1) => {
    for (const gate of gates) await send(gate, ++sent);
    for (let n = first; n <= sent; n++)
      for (const gate of gates)
        expect(await send(gate, n)).toMatchObject({
          status: 201,
          body: { note: `answer ${n}`, replayed: true },
        });
  };

  await writeAndRetry();
  for (const step of [
    { storeKey: OLD_KEY, formerStoreKeys: [NEW_KEY] },
    { storeKey: NEW_KEY, formerStoreKeys: [OLD_KEY] },
  ])
    for (const gate of gates) {
      gate.save(step);
      expect((await gate.check()).code).toBe(0);
      expect(await gate.reload()).toBe("reloaded the settings");
      await writeAndRetry();
    }

  // The last step comes too early here, since the old answers have not expired, so check and the reload refuse it.
  gates[0].save({ storeKey: NEW_KEY });
  expect(await gates[0].check()).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/failed +store .* 7 of the latest 10 writes .* formerStoreKeys/),
  });
  expect(await gates[0].reload()).toBe("the reload was refused");
  await writeAndRetry();

  // Forgetting the writes that the old key sealed stands in for their expiry.
  const old = [1, 2, 3, 4, 5, 6, 8];
  const listener = await adminOf(gates[0]);
  for (const { write, request_id } of await listener.list())
    if (old.includes(Number(request_id.slice(1)))) await listener.call("DELETE", `writes/${write}`);
  for (const gate of gates) {
    gate.save({ storeKey: NEW_KEY });
    expect(await gate.reload()).toBe("reloaded the settings");
    await writeAndRetry(9);
  }
  expect(api.writes).toHaveLength(sent);
  expect(gates.map(({ output }) => output.stdout + output.stderr).join()).not.toContain("-key-0123");
  expect(storedBytes(settings.store)).not.toMatch(/-key-0123|answer \d/);
}, 180_000);

test("a reload adds and revokes an operator's token", async () => {
  const admin = { listen: "127.0.0.1:0", tokens: { ann: "anns-token" } };
  const gate = await running({ upstream: (await startApi()).url, ...newStore(), admin });
  const listener = clientOf((await adminOf(gate)).url);
  const statuses = () =>
    Promise.all(
      ["anns-token", "bobs-token"].map(
        async (token) => (await listener.get("/api/writes", { token })).status,
      ),
    );
  expect(await statuses()).toEqual([200, 401]);
  gate.save({ admin: { ...admin, tokens: { bob: "bobs-token" } } });
  await gate.reload();
  await expect.poll(statuses).toEqual([401, 200]);
});
