import { expect } from "vitest";
import { clientOf } from "./client.ts";

export const TOKEN = "an-operators-token";
export const ADMIN = { admin: { listen: "127.0.0.1:0", token: TOKEN } };
export const ADMIN_VARIABLES = { WRITEGATE_ADMIN_LISTEN: "127.0.0.1:0", WRITEGATE_ADMIN_TOKEN: TOKEN };

/** `get` goes without the token, and the calls to `/api` with it. */
export function adminAt(url) {
  const client = clientOf(url);
  const call = (method, path, body = undefined) =>
    client.send(method, `/api/${path}`, body, { token: TOKEN });
  const get = (path) => client.get(path, { token: null });
  return {
    url,
    call,
    get,
    list: async (query = {}) => (await call("GET", `writes?${new URLSearchParams(query)}`)).body.writes,
    resolve: ({ write }, body) => call("POST", `writes/${write}/resolve`, body),
    /** Each series, with its value. */
    metrics: async () => {
      const lines = (await get("/metrics")).text.matchAll(/^(\w.*) (\S+)$/gm);
      return Object.fromEntries([...lines].map(([, series, value]) => [series, Number(value)]));
    },
  };
}

/** The admin listener of a `writegate serve`. */
export async function adminOf({ output }) {
  await expect.poll(() => output.stderr).toMatch(/ admin +\S+\n/);
  return adminAt(/ admin +(\S+)/.exec(output.stderr)[1]);
}
