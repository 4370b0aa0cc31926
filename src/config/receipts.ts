import { z } from "zod";
import { isPostgresUrl, type PostgresAddress, parsePostgresUrl } from "./postgres-url.ts";
import { text } from "./values.ts";

/**
 * The database that holds the receipts. If `schema` is undefined, the table is found through the role's search path.
 */
export type ReceiptsAddress = Omit<PostgresAddress, "schema"> & { readonly schema: string | undefined };

const USE = "use the URL of the API's Postgres database, or { env: NAME } for a variable that has it";

export const receiptsAddress = z
  .union([text, z.strictObject({ env: text })], { error: USE })
  .transform((source, context): ReceiptsAddress => {
    try {
      const url = typeof source === "string" ? source : process.env[source.env]?.trim();
      if (!url || !isPostgresUrl(url))
        throw new Error(
          typeof source === "string" ? USE : `set the variable ${source.env} to a postgres:// URL`,
        );
      const address = parsePostgresUrl(url);
      if (new URL(url).searchParams.has("schema")) return address;
      return { ...address, schema: undefined, shown: address.shown.replace(/, schema .*/, "") };
    } catch (error) {
      context.addIssue({ code: "custom", message: (error as Error).message });
      return z.NEVER;
    }
  });
