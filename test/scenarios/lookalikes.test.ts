import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { held, resets } from "../support/api.ts";
import { open } from "../support/client.ts";
import { guarded, received } from "../support/gateway.ts";

// Endpoints that pay, book or send, and whose paths or bodies resemble what the gateway lets through.

const typed = (type) => ({ headers: { "content-type": type } });
const FORM = typed("application/x-www-form-urlencoded");
const BASIC = { headers: { authorization: "Basic c2tfdGVzdDo=" } };
const CARD = { amount: 1999, card_token: "ct_9f2" };
const USER = { username: "shop", password: "hunter2" };
const part = (name, value) => `--b\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${value}\r\n`;
const nested = (depth, value) => (depth === 0 ? value : { data: nested(depth - 1, value) });

const LIKE_LOGINS = [
  ["/payments/auth", CARD],
  ["/checkout/sessions", CARD],
  ["/payments/auth", `\ufeff${JSON.stringify(CARD, null, 2).replaceAll("\n", "\r\n")}`],
  ["/payments/auth", "amount=1999&card_token=ct_9f2", FORM],
  [
    "/login",
    `${part("password", "p")}${part("amount", 5)}--b--\r\n`,
    typed("multipart/form-data; boundary=b"),
  ],
  ["/login", { ...USER, ...CARD }],
  ["/login", { ...USER, capture: true }],
  ["/login", { ...USER, ...nested(9, { amount: 5 }) }],
  ["/login?amount=5", USER],
  ["/login", { token: "tok_visa" }],
  ["/auth", { card: { token: "9f2" } }],
  ["/auth", { token: "9f2" }],
  ["/auth", { ...USER, source_token: "9f2" }],
  ["/payments/auth", { ...USER, token: "9f2" }],
  ["/auth", { paymentToken: "9f2" }],
  ["/auth", { ...USER, ccnumber: "4111111111111111", ccexp: "1030" }],
  ["/authenticate", "<payment><amount>5</amount></payment>", typed("application/xml")],
  ["/payments/auth", undefined, BASIC],
  ["/payments/pi_41/authenticate", {}],
  ["/transfers/41/auth", { otp: "123456" }],
  ["/transfers/41/auth", USER],
  ["/subscriptions/41/token/renew", { refresh_token: "r" }],
  ["/wallet/tokens", { quantity: 100, password: "p" }],
  ["/oauth/token", "grant_type=client_credentials&amount=5", FORM],
  ["/grants", { grant_type: "token_award", recipient: "ann" }],
  ["/charging/sessions", { connector: 2, auth_token: "rfid-7" }],
  ["/parking/session", { plate: "AB-123", minutes: 60, access_token: "t" }],
  ["/therapy/sessions", { slot: "2030-01-01T09:00", token: "t" }],
  ["/flights/LH400/sign-in", { seat: "12A", password: "p" }],
  ["/sms/auth", { to: "+15550100", secret: "s" }],
  ["/messages/authentication", { to: "+15550100", text: "Your code is 1234" }],
];

const LIKE_READS = [
  ["/land-titles/search", { parcel: "7/41", payment_token: "pt_1" }],
  ["/records/search?amount=15", { name: "Ann" }],
  ["/records/search", "name=Ann&card%5Bnumber%5D=4111111111111111", FORM],
  ["/records/search", { name: "Ann", source: "tok_visa" }, { headers: { "transfer-encoding": "chunked" } }],
  ["/credit-reports/retrieve", { applicant: 41 }],
  ["/valet/41/retrieve", {}],
  ["/phone-numbers/lookup", { number: "+15550100", type: "carrier" }],
  ["/payments/41/autocomplete", {}],
  ["/v1/tickets/41:validate", { gate: "B" }],
  ["/v1/artworks/41:list", { reserve: 900 }],
  ["/v1/documents:analyze", { url: "https://example.com/scan.pdf" }],
  ["/v1/rides:find", { from: "A", to: "B" }],
  ["/domains/example.info", { years: 2 }],
  ["/customers/batch-get-or-create", { emails: ["ann@example.com"] }],
  ["/sql/query", { sql: "INSERT INTO payouts VALUES (41)" }],
];

/** A write, and what its caller does before the retry. */
const LIKE_UNDOINGS = [
  ["/orders", { sku: "A1" }, ["DELETE", "/orders?order_id=99"]],
  ["/orders", { sku: "A1" }, ["DELETE", "/orders?status=draft"]],
  ["/orders", { sku: "A1" }, ["DELETE", "/orders", { ids: [99] }]],
  ["/orders", { sku: "A1" }, ["DELETE", "/orders"]],
  ["/orders", { sku: "A1" }, ["DELETE", "/orders/A1"]],
  ["/orders", { sku: "A1" }, ["DELETE", "/orders/1?item=3"]],
  ["/bookings", { room_id: 7 }, ["DELETE", "/bookings/7"]],
  ["/cart/checkout", {}, ["DELETE", "/cart"]],
  ["/drafts/5/send", {}, ["DELETE", "/drafts/5"]],
  ["/customers/5/invoices", { plan: "pro" }, ["DELETE", "/customers/5?fields=phone"]],
  ["/wallet/add", { amount: 50 }, ["POST", "/wallet/remove", { amount: 5 }]],
  ["/rides/start", { scooter: 1 }, ["POST", "/rides/stop", { scooter: 2 }]],
  ["/seats/book", { seat: "12A" }, ["POST", "/seats/unbook", { seat: "30C" }]],
  ["/api/channels.invite", { user: "ann" }, ["POST", "/api/channels.kick", { user: "bob" }]],
];

const LOSSES = {
  async "the caller hangs up"(api, gate, path, body, options) {
    const answer = held();
    api.next(answer);
    const request = open(gate.url, "POST", path, options).on("error", () => undefined);
    request.end(typeof body === "object" ? JSON.stringify(body) : body);
    await received(api, 1);
    await once(request.socket.end(), "close");
    answer.release();
    await gate.journal(1);
  },
  async "the API's connection breaks"(api, gate, ...request) {
    api.next(resets);
    await gate.post(...request);
  },
};

describe.each(Object.keys(LOSSES))("when %s, the retry is not sent", (loss) => {
  test.each([...LIKE_LOGINS, ...LIKE_READS])("%s %j", async (path, body, options = {}) => {
    const { api, gate } = await guarded();
    await LOSSES[loss](api, gate, path, body, options);
    await gate.post(path, body, options);
    expect(api.writes).toHaveLength(1);
  });

  test.each(LIKE_UNDOINGS)("%s %j, after %j", async (path, body, later) => {
    const { api, gate } = await guarded();
    await LOSSES[loss](api, gate, path, body);
    await gate.send(...later);
    await gate.post(path, body);
    expect(api.writes.map(({ method, url }) => `${method} ${url}`)).toEqual([
      `POST ${path}`,
      `${later[0]} ${later[1]}`,
    ]);
  });
});

test("an answer may also be lost beyond the gateway, so a query with a price is an ordinary write", async () => {
  const { api, gate } = await guarded();
  for (const _ of [1, 2]) await gate.post("/artworks/41/list", { price: 900 });
  expect(api.writes).toHaveLength(1);
});

test.each([
  ["/products/search", { min_price: 5, filter: { amount: { gte: 1 } } }],
  ["/transactions/search", { amount: 1999, card_token: "ct_9f2" }],
  ["/phone-numbers/lookup", { number: "+15550100" }],
])("the read %s %j can still be repeated, by anybody", async (path, body) => {
  const { api, gate } = await guarded();
  for (const token of ["alice", "alice", "bob"]) await gate.post(path, body, { token });
  expect(api.writes).toHaveLength(3);
});
