import { once } from "node:events";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import {
  getOAuthProtectedResourceMetadataUrl,
  mcpAuthMetadataRouter,
} from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { exportJWK, generateKeyPair, jwtVerify, SignJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { json, startApi } from "../support/api.ts";
import { serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { verdictOf } from "./host.ts";

const info = { name: "test", version: "1" };

/** The SDK's server and middleware, an issuer, and the gateway as the manual has it. */
async function withOAuth(resourceIs) {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const issuer = await startApi({
    async usually({ request, response, body, id }) {
      if (request.url === "/keys") return json(response, 200, { keys: [await exportJWK(publicKey)] });
      if (request.method === "GET") return json(response, 200, metadata);
      const claims = { sub: "ann", jti: String(id), aud: new URLSearchParams(String(body)).get("resource") };
      const token = await new SignJWT(claims)
        .setProtectedHeader({ alg: "ES256" })
        .setExpirationTime("1h")
        .sign(privateKey);
      return json(response, 200, { access_token: token, token_type: "Bearer" });
    },
  });
  const metadata = {
    issuer: issuer.url,
    authorization_endpoint: `${issuer.url}/authorize`,
    token_endpoint: `${issuer.url}/token`,
    response_types_supported: ["code"],
  };

  const app = createMcpExpressApp();
  const listener = app.listen(0, "127.0.0.1");
  await once(listener, "listening");
  onTestFinished(() => void listener.close().closeAllConnections());
  const upstream = `http://127.0.0.1:${listener.address().port}`;
  const settings = scratch("writegate.yaml", `defaults: { caller: { jwt: { jwks: "${issuer.url}/keys" } } }`);
  const gate = await serve(["--upstream", upstream, "--protocol", "mcp", "--config", settings]);

  const resource = new URL("/mcp", resourceIs === "the gateway's" ? gate.url : upstream);
  const verifyAccessToken = async (token) => {
    const { payload } = await jwtVerify(token, publicKey, { audience: resource.href });
    return { token, clientId: "agent", scopes: [], expiresAt: payload.exp };
  };
  const refunds = [];
  app.use(mcpAuthMetadataRouter({ oauthMetadata: metadata, resourceServerUrl: resource }));
  app.use(
    requireBearerAuth({
      verifier: { verifyAccessToken },
      resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(resource),
    }),
  );
  app.all("/mcp", async (request, response) => {
    const [server, transport] = [new McpServer(info), new StreamableHTTPServerTransport({})];
    server.registerTool("refund", {}, () => ({ content: [{ type: "text", text: `re_${refunds.push(1)}` }] }));
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  });

  const connect = async () => {
    const client = new Client(info);
    onTestFinished(() => client.close());
    const authProvider = new ClientCredentialsProvider({
      clientId: "agent",
      clientSecret: "s",
      expectedIssuer: issuer.url,
    });
    await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", gate.url), { authProvider }));
    return client;
  };
  return { connect, refunds, issuer };
}

test("with the gateway's URL as its resource, a server works, and a new token is the same caller", async () => {
  const { connect, refunds, issuer } = await withOAuth("the gateway's");
  const verdicts = [];
  for (const client of [await connect(), await connect()])
    verdicts.push(verdictOf(await client.callTool({ name: "refund" })));
  expect([verdicts, refunds.length, issuer.writes.length]).toEqual([["ran", "self_duplicate"], 1, 2]);
});

test("with its own URL, the client refuses it", async () => {
  await expect((await withOAuth("its own")).connect()).rejects.toThrow(
    /Protected resource .* does not match/,
  );
});
