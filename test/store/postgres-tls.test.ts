import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { certificate } from "../support/certificate.ts";
import { guarded } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { newName } from "../support/postgres.ts";
import { PostgresFarm } from "../support/postgres-farm.ts";
import { scratch } from "../support/scratch.ts";

const LOGINS = [
  "host all postgres 127.0.0.1/32 trust",
  "hostssl all gate 127.0.0.1/32 scram-sha-256",
  "hostnossl all plain 127.0.0.1/32 scram-sha-256",
  "hostssl all client 127.0.0.1/32 cert",
];

describe.runIf(hasPostgres)("a Postgres that wants TLS", () => {
  const farm = new PostgresFarm();
  let server = null;
  let own = null;
  let client = null;
  beforeAll(async () => {
    [own, client] = await Promise.all([certificate(), certificate(undefined, "client")]);
    server = await farm.server((each) => ({
      ssl: "on",
      ssl_cert_file: each.file("cert.pem", own.cert),
      ssl_key_file: each.file("key.pem", own.key),
      ssl_ca_file: each.file("ca.pem", client.cert),
      hba_file: each.file("hba.conf", LOGINS.join("\n")),
    }));
    await server.sql(`CREATE ROLE gate LOGIN PASSWORD 'hunter2'; CREATE ROLE client LOGIN;
      CREATE ROLE plain LOGIN PASSWORD 'hunter2';
      GRANT CREATE ON DATABASE postgres TO gate, client, plain`);
  });
  afterAll(() => farm.stop());

  /** The status of a write, and the log. The certificate names 127.0.0.1, but not localhost. */
  async function start({ login = "gate:hunter2", host = "127.0.0.1", mode, ...settings }) {
    const store = `postgres://${login}@${host}:${server.port}/postgres?schema=${newName()}`;
    const { gate } = await guarded({}, { store: mode ? `${store}&sslmode=${mode}` : store, ...settings });
    const { status } = await gate.post("/a", { n: 1 });
    expect(gate.outputs.log.text).not.toContain("hunter2");
    return `${status} ${gate.outputs.log.text}`;
  }

  test("is trusted by storeCa, under its own name", async () => {
    const storeCa = own.cert;
    expect(await start({ storeCa })).toMatch(/^201/);
    expect(await start({ storeCa, host: "localhost" })).toMatch(/^503.*does not match certificate/s);
    expect(await start({ mode: "require" })).toMatch(/^503.*set storeCa/s);
  });

  test("is checked less if sslmode says so", async () => {
    expect(await start({ mode: "verify-ca", host: "localhost", storeCa: own.cert })).toMatch(/^201/);
    expect(await start({ mode: "verify-ca", storeCa: client.cert })).toMatch(/^503/);
    await expect(start({ mode: "verify-ca" })).rejects.toThrow("needs storeCa");
    expect(await start({ mode: "no-verify" })).toMatch(/^201/);
  });

  test("is shown the client certificate, and asks for it if there is none", async () => {
    const settings = { login: "client", storeCa: own.cert };
    expect(await start({ ...settings, storeTls: client })).toMatch(/^201/);
    await expect(start(settings)).rejects.toThrow("Set storeTls.cert");
  });

  test.each([undefined, "prefer", "allow"])(
    "under sslmode %s, is reached in the way that it allows",
    async (mode) => {
      for (const user of ["gate", "plain"])
        expect(await start({ login: `${user}:hunter2`, mode })).toMatch(/^201/);
    },
  );

  test("is trusted by sslrootcert", async () => {
    const trusting = ({ cert }) => start({ mode: `verify-full&sslrootcert=${scratch("ca.pem", cert)}` });
    expect([await trusting(own), await trusting(client)]).toEqual([
      expect.stringMatching(/^201/),
      expect.stringMatching(/^503/),
    ]);
  });

  test("under channel_binding=require, gets the password only if that is bound to the channel", async () => {
    const mode = "prefer&channel_binding=require";
    expect(await start({ mode })).toMatch(/^201/);
    await expect(start({ mode, login: "plain:hunter2" })).rejects.toThrow("without channel binding");
  });

  test("libpq's variables stand in for what the URL leaves out", async () => {
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("PGPASSWORD", "hunter2").stubEnv("PGSSLMODE", "verify-full");
    expect(await start({ login: "gate" })).toMatch(/^503.*self.signed/s);
    expect(await start({ login: "plain", mode: "disable" })).toMatch(/^201/);
    vi.stubEnv("PGSSLMODE", "require");
    expect(await start({ login: "gate" })).toMatch(/^201/);
    await expect(start({ login: "plain" })).rejects.toThrow("pg_hba.conf");
    vi.stubEnv("PGSSLMODE", "verify-full").stubEnv("PGSSLROOTCERT", scratch("ca.pem", own.cert));
    expect(await start({ login: "gate" })).toMatch(/^201/);
  });

  test("stops the start without TLS or the right password", async () => {
    await expect(start({ mode: "disable" })).rejects.toThrow(/^(?!.*hunter2).*sslmode=verify-full/);
    for (const login of ["gate", "gate:hunter2x"])
      await expect(start({ login, storeCa: own.cert })).rejects.toThrow(
        /^(?!.*hunter2).*password authentication failed/,
      );
  });
});
