import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync, gzipSync } from "node:zlib";
import Fastify from "fastify";
import mercurius from "mercurius";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { answers, held, json, resets } from "../support/api.ts";
import { guarded, newStore, received, startGateway } from "../support/gateway.ts";

const schema = `
  type Refund { id: ID!, order: Int, note: String }
  type Query { count: Int }
  type Mutation { refund(order: Int, note: String): Refund, commitThenThrow: Refund, logout: Boolean }`;

/** mercurius with no guard, and a gateway in front of it. */
async function start(options = {}) {
  const writes = [];
  const Mutation = {
    refund: (_, args) => ({ id: `re_${writes.push(args)}`, ...args }),
    commitThenThrow: () => writes.push({}) && Promise.reject(new Error("no receipt")),
    logout: () => writes.push({}) > 0,
  };
  const app = Fastify({ forceCloseConnections: true }).register(mercurius, {
    schema,
    resolvers: { Query: { count: () => writes.length }, Mutation },
    allowBatchedQueries: true,
    persistedQueryProvider: mercurius.persistedQueryDefaults.automatic(),
  });
  onTestFinished(() => app.close());
  const upstream = await app.listen({ host: "127.0.0.1", port: 0 });
  const gate = await startGateway({
    upstream,
    ...newStore(),
    routes: [{ match: "POST /graphql", protocol: "graphql", ...options }],
  });
  const post = (body, extra = {}) => gate.post("/graphql", body, extra);
  return {
    writes,
    gate,
    post,
    send: (query, variables = undefined, extra = {}) => post({ query, variables }, extra),
  };
}

const REFUND = "mutation Refund($order: Int, $note: String) { refund(order: $order, note: $note) { id } }";
const codeOf = ({ body }) => body.errors?.[0].extensions?.code;

describe("in front of mercurius", () => {
  test("a mutation runs once, and its retries get GraphQL answers", async () => {
    const { writes, gate, send } = await start();
    const { body } = await send(REFUND, { order: 41 });
    const id = body.extensions.request_id;
    expect(body).toEqual({
      data: { refund: { id: "re_1" } },
      extensions: { request_id: expect.any(String) },
    });
    expect((await send(REFUND, { order: 41 }, { id })).body).toEqual({
      data: body.data,
      extensions: { request_id: id, replayed: true },
    });

    const duplicate = await send(REFUND, { order: 41 });
    expect([duplicate.status, duplicate.body]).toMatchObject([
      200,
      {
        errors: [
          {
            message: expect.stringContaining("You made this write"),
            extensions: { code: "self_duplicate", id: "re_1", retryable: false },
          },
        ],
      },
    ]);
    const strict = await send(
      REFUND,
      { order: 41 },
      { token: "bob", headers: { accept: "application/graphql-response+json, application/json" } },
    );
    expect([strict.status, strict.headers["content-type"], codeOf(strict)]).toEqual([
      409,
      "application/graphql-response+json",
      "third_party_collision",
    ]);
    expect(strict.text).not.toMatch(new RegExp(`re_1|${id}`));
    expect(codeOf(await send(REFUND, { order: 42 }, { id }))).toBe("request_id_reused");
    expect(writes).toHaveLength(1);
    expect((await gate.journal(5))[0]).toMatchObject({
      protocol: "graphql",
      operation: "refund",
      id: "re_1",
    });
  });

  test("queries pass, whatever they are called or stand beside", async () => {
    const { gate, post, send } = await start();
    const beside = { query: `query mutation { count } ${REFUND}`, operationName: "mutation" };
    const counts = async () =>
      [
        await send("{ count } # mutation", {}, { id: "K1" }),
        await post(beside),
        await gate.get("/graphql?query={count}"),
      ].map(({ text }) => text);
    expect(await counts()).toEqual(Array(3).fill('{"data":{"count":0}}'));
    await post({ ...beside, operationName: "Refund" });
    expect(await counts()).toEqual(Array(3).fill('{"data":{"count":1}}'));
    await gate.journal(1);
  });

  test("spelling does not count, and all that the mutation says does", async () => {
    const { writes, gate, post, send } = await start({ onDuplicate: "replay", ignore: ["/why"] });
    const root = 'fragment Root on Mutation { a: refund(order: 1, note: "é x") { ...Parts } }';
    const parts = "fragment Parts on Refund { id }";
    await send(`mutation { ...Root } ${root} ${parts}`);
    const respelled = [
      {
        query: `\ufeff# again\r\n${parts}\r\nmutation Other{...Root,}\n${root.replace('"é x"', '"""e\u0301 x"""')}`,
        variables: { why: "retry" },
      },
      {
        query: `mutation A { ...Root } ${root} ${parts} mutation B { logout } fragment Unused on Refund { note }`,
        operationName: "A",
        variables: null,
        extensions: { trace: 1 },
      },
    ];
    for (const body of respelled) expect((await post(body)).body.extensions.replayed).toBe(true);
    const asText = await post(`mutation { ...Root } ${root} ${parts}`, {
      headers: { "content-type": "application/graphql" },
    });
    expect([asText.body.extensions.replayed, writes.length]).toEqual([true, 1]);

    await send(`mutation { ...Root } ${root.replace("é x", "é  x")} ${parts}`);
    await send(`mutation { ...Root } ${root} ${parts.replace("id", "id note")}`);
    await send(REFUND, { order: 1 });
    await send(REFUND, { order: 1, note: null });
    expect(writes).toHaveLength(5);
    expect(new Set((await gate.journal(8)).map(({ operation }) => operation))).toEqual(new Set(["refund"]));
  });

  test("a mutation that is turned away may be sent again, and one whose resolver threw may not", async () => {
    const { writes, gate, send } = await start();
    for (const query of [
      "mutation { nothing }",
      "mutation { nothing }",
      "mutation { refund(",
      "mutation { refund(",
    ])
      expect((await send(query)).headers["write-outcome"]).toBe("not-applied");
    expect((await send("mutation { commitThenThrow { id } }")).body.errors[0].message).toBe("no receipt");
    expect([codeOf(await send("mutation { commitThenThrow { id } }")), writes.length]).toEqual([
      "outcome_unknown",
      1,
    ]);

    const partly = "mutation { refund { id } commitThenThrow { id } }";
    await send(partly, {}, { id: "K1" });
    expect((await send(partly, {}, { id: "K1" })).body).toMatchObject({
      errors: [{ message: "no receipt" }],
      extensions: { replayed: true },
    });
    expect((await gate.journal(8))[7].operation).toBe("refund,commitThenThrow");
  });

  test("callers collide over arguments, and not over a mutation that has none", async () => {
    const { send } = await start();
    const second = async (query) => (await send(query)) && codeOf(await send(query, {}, { token: "bob" }));
    expect([
      await second("mutation { logout }"),
      await second("mutation { refund(order: 1) { id } }"),
    ]).toEqual([undefined, "third_party_collision"]);
  });

  test("a persisted query is one write with or without its text, once that has been seen", async () => {
    const { writes, post } = await start();
    const persisted = (query) => ({
      variables: { order: 41 },
      extensions: {
        persistedQuery: { version: 1, sha256Hash: createHash("sha256").update(query).digest("hex") },
      },
    });
    const hashOnly = persisted(REFUND);
    expect((await post(hashOnly, { id: "K1" })).body.errors[0].message).toBe("PersistedQueryNotFound");
    await post({ ...hashOnly, query: REFUND }, { id: "K1" });
    expect((await post(hashOnly, { id: "K1" })).body).toEqual({
      data: { refund: { id: "re_1" } },
      extensions: { replayed: true },
    });
    expect(codeOf(await post({ ...hashOnly, variables: { order: 42 } }, { id: "K1" }))).toBe(
      "request_id_reused",
    );

    await post({ ...persisted("{ count }"), query: "{ count }" });
    expect(codeOf(await post(hashOnly))).toBe("self_duplicate");
    for (const count of [2, 3]) {
      await post({ ...hashOnly, variables: { order: count } });
      expect((await post(persisted("{ count }"), { id: "K2" })).body).toEqual({ data: { count } });
    }
    expect(writes).toHaveLength(3);
  });

  test("a retry in another form is not run again", async () => {
    const { writes, post } = await start();
    const plain = { query: REFUND, variables: { order: 41 } };
    const sha256Hash = createHash("sha256").update(REFUND).digest("hex");
    await post({ ...plain, extensions: { persistedQuery: { version: 1, sha256Hash } } }, { id: "K1" });
    await post([plain], { id: "K2" });
    for (const id of ["K1", "K2"]) expect(codeOf(await post(plain, { id }))).toBe("request_id_reused");
    expect(writes).toHaveLength(2);
  });

  test("a batch that holds a mutation is one write", async () => {
    const { writes, gate, post } = await start();
    const batch = [{ query: REFUND, variables: { order: 41 } }, { query: "{ count }" }];
    const first = await post(batch, { id: "K1" });
    expect((await post(batch, { id: "K1" })).body).toEqual(
      first.body.map((each) => ({ ...each, extensions: { replayed: true } })),
    );
    const reused = await post(batch.toReversed(), { id: "K1" });
    expect(reused.body.map((body) => codeOf({ body }))).toEqual(["request_id_reused", "request_id_reused"]);
    await post(batch);
    await post([batch[0]]);
    expect((await post([batch[0]])).body.map((body) => codeOf({ body }))).toEqual(["self_duplicate"]);
    expect((await post([batch[1]], { id: "K1" })).body).toEqual([{ data: { count: 2 } }]);
    expect([writes.length, (await gate.journal(6))[0].operation]).toEqual([2, "refund"]);
  });
});

describe("on the wire", () => {
  const DATA = { data: { pay: { id: 1 } } };
  const PAY = { query: "mutation { pay(n: 1) { id } }" };
  async function scripted(options = {}) {
    const { api, gate } = await guarded(
      { protocol: "graphql", ...options },
      {},
      { usually: answers(200, DATA) },
    );
    return { api, gate, post: (body, extra = {}) => gate.post("/graphql", body, extra) };
  }
  const streams =
    (type, text) =>
    ({ response }) =>
      response.writeHead(200, { "Content-Type": type }).end(text);
  const errors = [{ message: "no" }];
  const invalid = [{ message: "no", locations: [{ line: 1, column: 1 }] }];
  const coded = (code) => [{ message: "no", extensions: { path: "$", code } }];

  test.each([
    ["an error that points into the document", answers(200, { errors: invalid }), "not-applied"],
    [
      "the same in a stream",
      streams("text/event-stream", `event: next\ndata: ${JSON.stringify({ errors: invalid })}\n\n`),
      "not-applied",
    ],
    ["Hasura's failed validation", answers(200, { errors: coded("validation-failed") }), "not-applied"],
    ["Apollo's", answers(200, { errors: coded("GRAPHQL_VALIDATION_FAILED") }), "not-applied"],
    ["Hasura's unexpected error", answers(200, { errors: coded("unexpected") }), "unknown"],
    [
      "that beside a failed validation",
      answers(200, { errors: [...invalid, ...coded("unexpected")] }),
      "unknown",
    ],
    ["an error that says nothing", answers(200, { errors }), "unknown"],
    ["the same in a 400", answers(400, { errors }), "not-applied"],
    ["errors and null data", answers(200, { errors, data: null }), "unknown"],
    [
      "a resolver's error and no data",
      answers(200, { errors: [{ message: "no", path: ["pay"] }] }),
      "unknown",
    ],
    ["errors in a 500", answers(500, { errors }), "unknown"],
    [
      "a resolver's error in a 400",
      answers(400, { data: null, errors: [{ message: "no", path: ["pay"] }] }),
      "unknown",
    ],
    [
      "a resolver's error in a 401",
      answers(401, { data: null, errors: [{ message: "no", path: ["pay"] }] }),
      "not-applied",
    ],
    ["data in a 400", answers(400, { ...DATA, errors }), "unknown"],
    ["a page", streams("text/html", "<p>Hello"), "unknown"],
    ["a reset", resets, "unknown"],
    ["null without errors", answers(200, { data: { pay: null } }), "applied"],
    [
      "incremental delivery",
      streams("multipart/mixed; boundary=-", `---\r\n\r\n${JSON.stringify(DATA)}\r\n-----`),
      "applied",
    ],
  ])("the outcome of %s", async (_name, step, outcome) => {
    const { api, gate, post } = await scripted();
    api.next(step);
    await post(PAY);
    const expected = {
      "not-applied": [undefined, 2],
      unknown: ["outcome_unknown", 1],
      applied: ["self_duplicate", 1],
    };
    expect([codeOf(await post(PAY)), api.writes.length]).toEqual(expected[outcome]);
    expect((await gate.journal(2))[0].outcome).toBe(outcome);
  });

  test("an upload is guarded if its operation is a mutation, wherever that word stands", async () => {
    const { api, gate, post } = await scripted();
    const upload = async (query) => {
      const form = new FormData();
      form.set("operations", JSON.stringify({ query, variables: { file: null } }));
      form.set("0", new Blob(["a mutation of a gene"]), "notes.txt");
      const encoded = new Response(form);
      const headers = { "content-type": encoded.headers.get("content-type") };
      return codeOf(await post(new Uint8Array(await encoded.arrayBuffer()), { headers }));
    };
    const [write, read] = ["mutation", "query"].map(
      (word) => `\n${word}($file: Upload) { scan(file: $file) }`,
    );
    const codes = [await upload(write), await upload(write), await upload(read), await upload(read)];
    expect(codes).toEqual([undefined, "self_duplicate", undefined, undefined]);
    expect([api.writes.length, (await gate.journal(2))[0].operation]).toEqual([3, "scan"]);
  });

  test("another gateway knows a persisted mutation by its hash, and callers collide over its arguments", async () => {
    const { api, gate, another } = await guarded(
      { protocol: "graphql" },
      {},
      { usually: answers(200, DATA) },
    );
    const extensions = {
      persistedQuery: { sha256Hash: createHash("sha256").update(PAY.query).digest("hex") },
    };
    await gate.post("/graphql", { ...PAY, extensions });
    const other = await another();
    const codes = ["alice", "bob"].map(async (token) =>
      codeOf(await other.post("/graphql", { extensions }, { token })),
    );
    expect(await Promise.all(codes)).toEqual(["self_duplicate", "third_party_collision"]);
    expect(api.writes).toHaveLength(1);
  });

  test("64-bit numbers stay apart and whole", async () => {
    const { api, post } = await scripted();
    const bodies = ["9007199254740992", "9007199254740993"].flatMap((n) => [
      `{"query":"mutation { pay(n: ${n}) }"}`,
      `{"query":"mutation($n: Long) { pay(n: $n) }","variables":{"n":${n}}}`,
    ]);
    api.next(answers(200, '{"data":{"pay":{"id":18446744073709551615}}}'));
    expect((await post(bodies[0])).text).toContain('"id":18446744073709551615');
    for (const body of bodies.slice(1)) await post(body);
    expect((await post(bodies[0])).text).toContain('"id":18446744073709551615');
    expect(api.writes.map(({ body }) => String(body))).toEqual(bodies);
  });

  test("a compressed answer is marked too, and the API's own extensions stay", async () => {
    const { api, post } = await scripted();
    api.next(({ response }) =>
      json(response, 200, gzipSync(JSON.stringify({ ...DATA, extensions: { request_id: "its own" } })), {
        "Content-Encoding": "gzip",
      }),
    );
    const { headers } = await post(gzipSync(JSON.stringify(PAY)), {
      headers: { "content-encoding": "gzip" },
    });
    const id = headers["idempotency-key"];
    const expected = { ...DATA, extensions: { request_id: "its own", replayed: true } };
    expect((await post(PAY, { id })).body).toEqual(expected);
    expect(
      JSON.parse(gunzipSync((await post(PAY, { id, headers: { "accept-encoding": "gzip" } })).bytes)),
    ).toEqual(expected);
  });

  test("a mutation that cannot be read is still guarded by its bytes", async () => {
    const { api, gate, post } = await scripted();
    const upload = (boundary) => [
      `--${boundary}\r\n\r\n${JSON.stringify(PAY)}\r\n--${boundary}--`,
      { headers: { "content-type": `multipart/form-data; boundary=${boundary}` } },
    ];
    const twice = (body, extra = {}) => [
      [body, extra],
      [body, extra],
    ];
    const pairs = [
      [upload("aaa"), upload("bbb")],
      twice({ query: "mutation { pay(n: 2)! }" }),
      twice({ query: `mutation ${"{ a ".repeat(30_000)}${"}".repeat(30_000)}` }),
      twice({ query: "mutation A { a } mutation B { b }" }),
      twice(`query=${encodeURIComponent(`\n${PAY.query}`)}`, {
        headers: { "content-type": "application/x-www-form-urlencoded" },
      }),
    ];
    for (const [first, second] of pairs) {
      await post(...first);
      expect(codeOf(await post(...second))).toBe("self_duplicate");
    }
    const inUrl = () => gate.post("/graphql?query=mutation%7Bpay%7D", { query: "{ count }" });
    await inUrl();
    expect([codeOf(await inUrl()), api.writes.length]).toEqual(["self_duplicate", pairs.length + 1]);
  });

  test("a hash that is not its text's own merges nothing, and fragments may form a cycle", async () => {
    const { api, post } = await scripted();
    const extensions = { persistedQuery: { sha256Hash: "0".repeat(64) } };
    for (const field of ["a", "b"])
      await post({ query: `mutation { ...F } fragment F on Mutation { ${field} ...F ...Gone }`, extensions });
    expect(api.writes).toHaveLength(2);
  });

  test("what a server could read in another way is refused", async () => {
    const { api, post } = await scripted();
    const refused = [
      ['{"query":"mutation { pay }","query":"{ count }"}', "invalid_request"],
      ['{"query":"{ count }","Query":"mutation { pay }"}', "invalid_request"],
      [Array(1001).fill(PAY), "invalid_request"],
      ['{"query":"mutation { pay }",}', "invalid_json"],
    ];
    for (const [body, code] of refused) {
      const answer = await post(body);
      expect([answer.status, codeOf(answer)]).toEqual([400, code]);
    }
    expect(api.writes).toHaveLength(0);
  });

  test("a mutation that a probe has found is reported with its id, and no made-up data", async () => {
    const { api, post } = await scripted({ probe: { get: "/payments?n={body/n}" } });
    api.next(resets, answers(200, { id: "p1" }));
    const body = { query: "mutation($n: Int) { pay(n: $n) }", variables: { n: 7 } };
    expect(codeOf(await post(body))).toBe("upstream_lost");
    expect((await post(body)).body).toEqual({
      errors: [
        {
          message: expect.any(String),
          extensions: expect.objectContaining({ code: "self_duplicate", id: "p1" }),
        },
      ],
      extensions: { replayed: true },
    });
    expect([api.writes.length, api.reads[0].url]).toEqual([1, "/payments?n=7"]);
  });

  test("a subscription streams, and ends with its caller", async () => {
    const { api, gate } = await scripted();
    let closed = false;
    api.next(({ response }) =>
      response
        .on("close", () => {
          closed = true;
        })
        .writeHead(200, { "Content-Type": "text/event-stream" })
        .write("data: 1\n\n"),
    );
    const response = await fetch(`${gate.url}/graphql`, {
      method: "POST",
      body: '{"query":"subscription { paid }"}',
    });
    const reader = response.body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toBe("data: 1\n\n");
    await reader.cancel();
    await expect.poll(() => closed).toBe(true);
  });

  test("a shutdown waits for what may be a mutation, and not for a subscription", async () => {
    const { api, gate } = await guarded({ protocol: "graphql" }, { drainTimeout: "1h" });
    const persisted = held(answers(200, DATA));
    api.next(
      ({ response }) => response.writeHead(200, { "Content-Type": "text/event-stream" }).write(":\n\n"),
      persisted,
    );
    await fetch(`${gate.url}/graphql`, { method: "POST", body: '{"query":"subscription { paid }"}' });
    const doubtful = gate.post("/graphql", { documentId: "pay" });
    await received(api, 2);
    const closed = gate.close();
    // A subscription's time is up, and the drain has had many turns in which to see that.
    const now = performance.now.bind(performance);
    const later = vi.spyOn(performance, "now").mockImplementation(() => now() + 60_000);
    await sleep(50).finally(() => later.mockRestore());
    persisted.release();
    expect((await doubtful).body).toEqual(DATA);
    await closed;
  });

  test("observe changes nothing, and other methods are plain writes", async () => {
    const { api, gate, post } = await scripted({ mode: "observe" });
    for (const count of [1, 2]) {
      expect((await post(PAY)).body).toEqual(DATA);
      await gate.journal(count);
    }
    await gate.send("PUT", "/files/1", PAY);
    expect(
      (await gate.journal(3)).map(({ operation, protocol, verdict }) => [operation, protocol, verdict]),
    ).toEqual([
      ["pay", "graphql", "forwarded"],
      ["pay", "graphql", "self_duplicate"],
      ["PUT", undefined, "forwarded"],
    ]);
    expect(api.writes).toHaveLength(3);
  });
});
