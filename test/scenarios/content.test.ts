import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const FORM = { "content-type": "application/x-www-form-urlencoded" };
const FIELDS = { forms: "fields" };

/** How many rows these requests make, each `[body, headers, id, path]`. */
async function rows(options, ...requests) {
  const { api, gate } = await guarded(options);
  for (const [body, headers, id, path = "/a"] of requests) await gate.post(path, body, { headers, id });
  return api.writes.length;
}

/** A form as `fetch` encodes it, with a boundary of its own each time. */
async function multipart(...fields) {
  const form = new FormData();
  for (const field of fields) form.append(...field);
  const encoded = new Response(form);
  return [Buffer.from(await encoded.arrayBuffer()), { "content-type": encoded.headers.get("content-type") }];
}

describe("forms", () => {
  test.each([
    [{}, "a=1&b=2", "b=2&a=1", 1],
    [{ forms: "bytes" }, "a=1&b=2", "b=2&a=1", 2],
    [FIELDS, "a=1&b=x+y", "b=x%20y&a=1", 1],
    [FIELDS, "a=1&csrfmiddlewaretoken=x", "a=1&csrfmiddlewaretoken=y", 1],
    [FIELDS, "a=1&token=x", "a=1&token=y", 2],
    [FIELDS, "a=1&a=2", "a=2&a=1", 2],
    [FIELDS, "a=1&a=2", "a=2", 2],
    [FIELDS, "a=%E9", "a=%E8", 2],
    [FIELDS, "a=%E9", "a=%E9", 1],
    [FIELDS, "__proto__=1", "__proto__=2", 2],
    [FIELDS, "i[][a]=1&i[][b]=2&i[][a]=3", "i[][a]=1&i[][a]=3&i[][b]=2", 2],
    [{ ignore: ["/nonce"] }, "a=1&nonce=x", "nonce=y&a=1", 1],
    [{ ignore: ["/nonce"] }, "a=1&nonce=x", "a=2&nonce=x", 2],
    [{ only: ["/a"] }, "a=1&b=1", "a=1&b=2", 1],
    [{ requestIdFrom: "/Sid", window: 0 }, "Sid=1&Body=hi", "Body=hi&Sid=1", 1],
    [{ requestIdFrom: "/Sid" }, "Sid=1&Body=hi", "Sid=2&Body=hi", 2],
  ])("under %j, %s and %s are %i", async (options, first, second, expected) => {
    expect(await rows(options, [first, FORM], [second, FORM])).toBe(expected);
  });

  test("a request id is replayed for reordered fields, and refused for others", async () => {
    const { gate } = await guarded(FIELDS);
    const statuses = [];
    for (const form of ["a=1&b=2", "b=2&a=1", "a=2&b=2"])
      statuses.push((await gate.post("/a", form, { headers: FORM, id: "K1" })).status);
    expect(statuses).toEqual([201, 201, 422]);
  });

  test("multipart goes by its fields and its files' names and bytes", async () => {
    const file = (byte, name = "f.bin") => ["file", new Blob([new Uint8Array([byte])]), name];
    const first = await multipart(["a", "é"], file(0xfe), ["_csrf", "x"]);
    expect(await rows(FIELDS, first, await multipart(["_csrf", "y"], file(0xfe), ["a", "é"]))).toBe(1);
    expect(await rows(FIELDS, first, await multipart(["a", "é"], file(0xff)))).toBe(2);
    expect(await rows(FIELDS, first, await multipart(["a", "é"], file(0xfe, "g.bin")))).toBe(2);
  });

  test.each(["multipart/form-data; boundary=b", "multipart/form-data"])(
    "malformed %s goes by its bytes",
    async (type) => {
      const cut = (value) => [
        `--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n${value}`,
        { "content-type": type },
      ];
      expect(await rows(FIELDS, cut(1), cut(1), cut(2))).toBe(2);
    },
  );

  test.each([
    [{ ignore: ["/a"] }, "application/xml", "neither JSON nor a form"],
    [{ ignore: ["/a"], forms: "bytes" }, FORM["content-type"], "forms: bytes"],
    [{ ignore: ["/a/b"] }, FORM["content-type"], "flat"],
  ])("under %j, a pointer that cannot apply to %s is logged once", async (options, type, cause) => {
    const { gate } = await guarded(options);
    for (const body of ["a=1", "a=2"]) await gate.post("/a", body, { headers: { "content-type": type } });
    expect(gate.outputs.log.text.match(/cannot apply.*/g)).toEqual([expect.stringContaining(cause)]);
  });
});

test.each([
  [{}, "K1", "/a?_=1", "/a?_=2", 2],
  [{ ignoreQuery: ["_"] }, "K1", "/a?_=1", "/a?_=2", 1],
  [{ ignoreQuery: ["_"] }, undefined, "/a?n=1&%5F=1", "/a?n=1", 1],
  [{ ignoreQuery: ["_"] }, undefined, "/a?_=1", "/a", 1],
  [{ ignoreQuery: ["_"] }, undefined, "/a?_n=1&_=1", "/a?_n=2&_=1", 2],
])("under %j with the id %s, %s and %s are %i", async (options, id, first, second, expected) => {
  expect(await rows(options, [{ n: 1 }, {}, id, first], [{ n: 1 }, {}, id, second])).toBe(expected);
});

test.each([
  [{}, "If-Match", ['"v1"', '"v2"', '"v1"'], 2],
  [{}, "If-Match", [null, '"v1"', null], 2],
  [{}, "Upload-Metadata", ["a", "b", "b"], 2],
  [{}, "X-Other", ["a", "b"], 1],
  [{ keyHeaders: ["X-Other"] }, "X-Other", ["a", "b"], 2],
  [{}, "PayPal-Request-Id", ["p1", "p1", "p2"], 2],
  [{}, "Repeatability-Request-ID", ["p1", "p1", "p2"], 2],
  [{}, "Amz-Sdk-Invocation-Id", ["p1", "p1", "p2"], 2],
])("under %j, one body with %s: %j is %i", async (options, name, values, expected) => {
  expect(await rows(options, ...values.map((value) => [{ n: 1 }, { [name]: value }]))).toBe(expected);
});

test("key headers change neither Content-Key nor what a request id means, and the usual id goes first", async () => {
  const { gate } = await guarded();
  const send = (value) =>
    gate.post("/a", { n: 1 }, { id: "K1", headers: { "if-match": value, "paypal-request-id": value } });
  const [first, second] = [await send("v1"), await send("v2")];
  expect([second.body, second.headers["content-key"]]).toEqual([
    { id: 1, replayed: true },
    first.headers["content-key"],
  ]);
});

test.each(["zstd", "aws-chunked", "gzip, aws-chunked"])("a body in %s is keyed as bytes", async (coding) => {
  const headers = { "content-encoding": coding };
  expect(await rows({}, ["{a", headers], ["{a", headers], ["{b", headers])).toBe(2);
});

test.each([
  ["{oops", {}],
  ["[".repeat(600), {}],
  ["{}", { "content-encoding": "gzip" }],
])("what strict cannot read, transparent forwards: %#", async (body, headers) => {
  expect([await rows({}, [body, headers]), await rows({ preset: "transparent" }, [body, headers])]).toEqual([
    0, 1,
  ]);
});

describe("onOversize: forward", () => {
  const large = Buffer.from(Array.from({ length: 300_000 }, (_, at) => at % 251));

  test.each([
    ["declared", large, {}],
    ["chunked", large, { "transfer-encoding": "chunked" }],
    ["inflated", gzipSync(large), { "content-encoding": "gzip" }],
  ])("sends a body whose %s size is too large whole, and says so", async (_name, body, headers) => {
    const { api, gate } = await guarded({ onOversize: "forward", maxBody: 100_000 });
    for (const id of [1, 2])
      expect(await gate.post("/a", body, { headers })).toMatchObject({
        body: { id },
        headers: { "write-unguarded": "true" },
      });
    expect(api.writes[1].body.equals(body)).toBe(true);
    expect((await gate.journal(2))[0]).toMatchObject({
      verdict: "forwarded",
      mode: "unguarded",
      outcome: "applied",
    });
  });
});

test.each([
  [["/error"], { error: false, id: 1 }, 1],
  [[{ at: "/ok", is: false }], { ok: false }, 2],
  [[{ at: "/ok", is: false }], { ok: true }, 1],
  [[{ at: "/ok", is: false }], {}, 1],
  [[{ at: "/results/*/status", is: "error" }], { results: [{ status: "error" }] }, 2],
  [[{ at: "/code", is: 1 }], { code: "1" }, 1],
  [["/data/*/userErrors/0"], { data: { pay: { userErrors: ["no"] } } }, 2],
  [["/data/*/userErrors/0"], { data: { pay: { userErrors: [] } } }, 1],
])("under notApplied: %j, a retry after 200 %j makes %i", async (notApplied, answer, expected) => {
  const { api, gate } = await guarded({ notApplied }, {}, { usually: answers(200, answer) });
  for (const _ of [1, 2]) await gate.post("/a", {}, { id: "K1" });
  expect(api.writes).toHaveLength(expected);
});

test("each refusal names the setting that would have let it through", async () => {
  const { api, gate } = await guarded(
    { maxBody: 100 },
    { routes: [{ match: "POST /id", requireRequestId: true }] },
  );
  const detail = async (...request) => (await gate.post(...request)).body.detail;
  await gate.post("/a", { n: 1 }, { id: "K1" });
  api.next(answers(500));
  await gate.post("/a", { n: 2 });
  expect(await detail("/a", { n: 1 })).toContain("answeredWindow: 0");
  expect(await detail("/a", { n: 1 }, { token: "bob" })).toContain("others: allow");
  expect(await detail("/a", { n: 3 }, { id: "K1" })).toContain("onMismatch: replay");
  expect(await detail("/a", { n: 2 })).toContain("onUnknown: resend");
  expect(await detail("/a", "{oops")).toContain("invalidJson: forward");
  expect(await detail("/a", "x".repeat(200))).toContain("onOversize: forward");
  expect(await detail("/id", {})).toContain("requireRequestId");
});

test.each(["strict", "transparent"])(
  "under %s, two server actions on one page are two writes",
  async (preset) => {
    const { api, gate } = await guarded({}, { preset });
    api.next(answers(500));
    const act = async (action) =>
      (await gate.post("/page", [], { headers: { "next-action": action } })).status;
    expect([await act("7f3a"), await act("c09e"), await act("7f3a")]).toEqual([500, 201, 409]);
  },
);
