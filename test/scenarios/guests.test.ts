import { describe, expect, test } from "vitest";
import { resets } from "../support/api.ts";
import { abandon, guarded } from "../support/gateway.ts";

// All of these callers have one address, and no credentials.
const guest = (headers = {}, id = undefined) => ({ token: null, headers, id });
const SCRIPT = guest({ "user-agent": "python-requests/2.32" });
const NODE = guest({ "user-agent": "node", "sec-fetch-mode": "cors" });
const FIREFOX = guest({ "user-agent": "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0" });
const SAFARI = guest({ "user-agent": "Mozilla/5.0 (iPhone) Safari/604.1" });
const PAGE = guest({ "sec-fetch-site": "same-origin" });
const SEAT = { seat: "12A" };
const told = ({ status, body, headers }) => [status, body.id, headers["idempotency-key"]];

describe.each([{}, { onDuplicate: "replay" }])("under %j, an answered write", (defaults) => {
  test.each([
    ["the same script", SEAT, SCRIPT, SCRIPT, true],
    ["Node's fetch", SEAT, NODE, NODE, true],
    ["a client that names no program", SEAT, guest(), guest(), true],
    ["another program", SEAT, SCRIPT, NODE, false],
    ["a script, after a browser", SEAT, FIREFOX, guest(), false],
    ["a browser", SEAT, FIREFOX, FIREFOX, false],
    ["a page's script", SEAT, PAGE, PAGE, false],
    ["the same script, with {}", {}, SCRIPT, SCRIPT, false],
    ["the same script, with no body", undefined, SCRIPT, SCRIPT, false],
  ])(
    "is not sent again for %s (%j), which is told its id only if it may be its own",
    async (_name, body, first, second, isTold) => {
      const { api, gate } = await guarded(defaults);
      const { headers } = await gate.post("/carts", body, first);
      const status = isTold && defaults.onDuplicate ? 201 : 409;
      expect(told(await gate.post("/carts", body, second))).toEqual([
        status,
        isTold ? 1 : undefined,
        undefined,
      ]);
      const found = await gate.get(`/.well-known/writegate/writes/${headers["content-key"]}`, second);
      expect([found.body.outcome, found.body.id]).toEqual(["applied", isTold ? 1 : undefined]);
      expect([(await gate.journal(2))[1].id, api.writes.length]).toEqual([1, 1]);
    },
  );
});

test.each([
  ["a double click gets its replay", SEAT, FIREFOX, [201, 1]],
  ["another browser is told nothing", SEAT, SAFARI, [409, undefined]],
  ["an empty body is told nothing", {}, FIREFOX, [409, undefined]],
])("after a browser's answer was lost, %s", async (_name, body, second, expected) => {
  const { api, gate } = await guarded();
  await abandon(api, gate, "/carts", body, FIREFOX);
  expect([told(await gate.post("/carts", body, second)), api.writes.length]).toEqual([
    [...expected, undefined],
    1,
  ]);
});

test("a form with nothing but a CSRF token counts as empty", async () => {
  const { gate } = await guarded();
  const form = guest({ "content-type": "application/x-www-form-urlencoded" });
  await gate.post("/carts", "_csrf=a", form);
  expect(told(await gate.post("/carts", "_csrf=b", form))).toEqual([409, undefined, undefined]);
});

test("a guest's own request id gets the replay, and another id does not become a way to it", async () => {
  const { gate } = await guarded({ newRequestId: "duplicate", onDuplicate: "replay" });
  const ids = [];
  for (const id of ["mine", "mine", "theirs", "theirs"])
    ids.push((await gate.post("/carts", {}, guest(FIREFOX.headers, id))).body.id);
  expect(ids).toEqual([1, 1, undefined, undefined]);
});

test("an empty write is not resent under the request id of another guest's", async () => {
  const { api, gate } = await guarded({ onUnknown: "resend" });
  api.next(resets);
  await gate.post("/carts", {}, SCRIPT);
  expect([(await gate.post("/carts", {}, SCRIPT)).body.reason, api.writes.length]).toEqual([
    "outcome_unknown",
    1,
  ]);
});
