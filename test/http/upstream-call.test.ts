import { expect, test } from "vitest";
import { HttpCall } from "../../src/proxy/upstream-call.ts";

const controller = { rawHeaders: [Buffer.from("Location"), Buffer.from("/orders/1")] };
const reset = Object.assign(new Error("reset"), { code: "ECONNRESET" });

test("a connection that breaks in the same turn as its answer begins does not hide the head", async () => {
  const call = new HttpCall();
  call.onRequestStart(controller);
  call.onResponseStart(controller, 201);
  call.onResponseError(controller, reset);

  const head = await call.head;
  expect([head.status, head.headers.get("location"), call.state]).toEqual([201, "/orders/1", "broken"]);
});

test("a call that fails in a later turn than another is told so too", async () => {
  for (const sent of [false, true]) {
    const call = new HttpCall();
    if (sent) call.onRequestStart(controller);
    call.onResponseError(controller, reset);
    expect(await call.head).toEqual({ sent, cause: "ECONNRESET" });
  }
});
