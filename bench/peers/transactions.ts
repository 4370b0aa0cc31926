import { DBOS } from "@dbos-inc/dbos-sdk";
import { KnexDataSource } from "@dbos-inc/knex-datasource";
import knex, { type Knex } from "knex";
import { built, type Library } from "./built.ts";
import { countRun, type Guarded, serveCalls } from "./call-loop.ts";
import { contender, upstreamUrl } from "./launch.ts";

// A job that inserts one row through Knex, made exactly once in each way.

const config = { client: "pg", connection: upstreamUrl, pool: { max: 16 } };

async function insertCredit(trx: Knex, input: object): Promise<unknown> {
  countRun();
  return (await trx("credits").insert(input).returning("id"))[0];
}

const CONTENDERS: Record<string, () => Promise<Guarded>> = {
  async "once with transaction"() {
    const { createGuard } = await built<Library>("library.js");
    const [{ once }, db] = [await createGuard(), knex(config)];
    return (requestId, input) =>
      db.transaction((trx) => {
        const transaction = {
          query: (text: string, values: string[]) => trx.raw(text.replace(/\$\d+/g, "?"), values),
        };
        return once({ operation: "credit", input, requestId, transaction }, () => insertCredit(trx, input));
      });
  },

  async "DBOS workflow"() {
    await KnexDataSource.initializeDBOSSchema(config);
    const source = new KnexDataSource("credits", config);
    const insert = source.registerTransaction((input: object) => insertCredit(source.client, input), {
      name: "insert",
    });
    const credit = DBOS.registerWorkflow((input: object) => insert(input), { name: "credit" });
    DBOS.setConfig({
      name: "bench",
      systemDatabaseUrl: upstreamUrl,
      systemDatabasePoolSize: 16,
      runAdminServer: false,
      logLevel: "warn",
    });
    await DBOS.launch();
    return (id, input) => DBOS.withNextWorkflowID(id, () => credit(input));
  },

  async "unguarded transaction"() {
    const db = knex(config);
    return (_id, input) => db.transaction((trx) => insertCredit(trx, input));
  },
};

await serveCalls(await CONTENDERS[contender]());
