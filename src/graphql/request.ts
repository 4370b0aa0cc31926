import { unambiguous } from "../flow/payload.ts";
import { objectOf, present, stringIn } from "../json/text.ts";
import { sha256Hex } from "../key/sha256.ts";

/** The parameters of one GraphQL request. */
export interface GraphqlParams {
  readonly query: string | undefined;
  readonly operationName: string | undefined;
  /** The variables as JSON text. */
  readonly variables: string;
  /** The hash of a persisted query. If the request also has `query`, the hash has been checked against it. */
  readonly hash: string | undefined;
}

/**
 * Reads the parameters of one request from its JSON. Throws a ProblemError if a parameter appears twice, or in the
 * wrong letter case, such as "Query" for "query".
 */
export function parametersIn(json: string): GraphqlParams {
  const members = unambiguous(json, ["query", "operationName", "variables", "extensions"]);
  const query = stringIn(members.get("query")) || undefined;
  const persisted = objectOf(objectOf(members.get("extensions")).get("persistedQuery"));
  const hash = stringIn(persisted.get("sha256Hash"))?.toLowerCase();
  const trusted =
    hash !== undefined && /^[\da-f]{64}$/.test(hash) && (query === undefined || sha256Hex(query) === hash);
  return {
    query,
    operationName: stringIn(members.get("operationName")) || undefined,
    variables: present(members.get("variables")) ?? "{}",
    hash: trusted ? hash : undefined,
  };
}
