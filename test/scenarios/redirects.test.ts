import { expect, test } from "vitest";
import { answers } from "../support/api.ts";
import { guarded, newStore } from "../support/gateway.ts";

test.each([
  ["/orders", 301, "/orders/", "not-applied"],
  ["/orders?a=1", 302, "/orders/?a=1", "not-applied"],
  ["/Orders", 302, "/orders", "not-applied"],
  ["/orders", 302, "https://shop.example/orders", "not-applied"],
  ["/orders", 302, "/login", "not-applied"],
  ["/users/5/comments", 302, "/users/sign_in", "not-applied"],
  ["/orders", 302, "https://id.example/session/new", "not-applied"],
  ["/account/password/", 302, "/accounts/login/?next=/account/password/", "not-applied"],
  ["/orders", 303, "/user/login?redirect_to=%2Forders", "not-applied"],
  ["/orders", 302, "https://id.example/authorize?client_id=shop&response_type=code", "not-applied"],
  ["/orders", 302, "https://id.example/sso?SAMLRequest=fVJd", "not-applied"],
  ["/signup", 302, "https://id.example/authorize?client_id=shop&response_type=code", "applied"],
  ["/orders", 302, "/clients?client_id=41", "applied"],
  ["/orders", 302, "/orders", "applied"],
  ["/orders", 302, "/Orders", "applied"],
  ["/orders", 302, "/orders/41", "applied"],
  ["/orders", 302, "/orders/?saved=1", "applied"],
  ["/orders", 303, "/orders/", "applied"],
  ["/orders", 302, "https://shop.example/orders", "applied", { "x-forwarded-proto": "https" }],
  ["/orders", 302, "/logins/4", "applied"],
  ["/signup", 302, "/login", "applied"],
  ["/users", 302, "/login?next=/home", "applied"],
  ["/reset/abc123/done", 302, "/login", "applied"],
  ["/payments", 302, "/login?next=/payments", "not-applied"],
  ["/orders", 302, "/login?expired=1", "not-applied"],
  ["/payments", 302, "https://bank.example/3ds/authenticate", "applied"],
  ["/checkout", 302, "/login", "unknown"],
  ["/payments", 302, "/payments/", "unknown"],
  ["/orders", 302, "/login?next=/orders/41", "unknown"],
])("POST %s, answered %i %s, is %s", async (path, status, location, outcome, headers) => {
  const { api, gate } = await guarded({}, {}, { usually: answers(status, "", { Location: location }) });
  const post = () => gate.post(path, { n: 1 }, { id: "K1", headers });
  expect(await post()).toMatchObject({ status, headers: { "write-outcome": outcome } });
  await post();
  expect(api.writes).toHaveLength(outcome === "not-applied" ? 2 : 1);
});

test("a redirect without a length, under a base path, is judged the same", async () => {
  const usually = ({ response }) => response.writeHead(302, { Location: "/v1/orders/" }).end("moved");
  const { api, another } = await guarded({}, {}, { usually });
  const gate = await another({ upstream: `${api.url}/v1`, ...newStore() });
  expect((await gate.post("/orders", {})).headers["write-outcome"]).toBe("not-applied");
});
