import { headerName } from "../../config/values.ts";
import { REQUEST_ID_HEADERS } from "../../http/message/header-names.ts";
import {
  EXTENSION,
  mayMeanRead,
  meansUpdate,
  oppositesOf,
  type Verb,
  verbName,
  verbOf,
} from "../../http/rest/verbs.ts";
import { segmentsOf } from "../../key/path.ts";
import { escapeStep } from "../../key/pointer.ts";
import { wordsOf } from "../../util/words.ts";
import type { DraftLine } from "./draft.ts";
import type { OpenApi, OpenApiOperation } from "./openapi.ts";

/**
 * Matches the name of a header or member that holds a request id. The name must first be put in lower case, with every
 * `-` and `_` removed.
 */
const REQUEST_ID = /idempotency(key|token|id)$|^(clientrequesttoken|repeatabilityrequestid|paypalrequestid)$/;

const SUCCESS_FLAGS = ["ok", "success"];

/**
 * Returns the route options that an operation's description suggests. `posts` has the `verbName` of every POST in the
 * API. It is used to find an operation's opposite, such as `unlock` for `lock`.
 */
export function linesFor(operation: OpenApiOperation, api: OpenApi, posts: ReadonlySet<string>): DraftLine[] {
  return [
    ...windowLines(operation, posts),
    ...requestIdLines(operation),
    ...idLines(operation, api),
    ...answerLines(operation),
  ];
}

/**
 * Returns the action that a path names, such as `cancel` in `/orders/{id}/cancel`. Parameter names are removed first,
 * so that `/orders/{id}/hold` and `/orders/{orderId}/release` are seen to act on the same resource.
 */
export function verbAt(path: string): Verb {
  return verbOf(path.replace(/\{[^{}]*\}/g, "{}"));
}

function windowLines(operation: OpenApiOperation, posts: ReadonlySet<string>): DraftLine[] {
  const { method, path, operationId, summary, statuses } = operation;
  if (method !== "POST") return [];
  const off = (option: string, reason: string, tentative = false): DraftLine[] => [
    { option, value: 0, reason, tentative },
  ];
  const verb = verbAt(path);
  const opposite = oppositesOf(verb).find((other) => posts.has(verbName(verb, other)));
  const own = verb.words.join(" ");
  if (opposite)
    return off(
      "window",
      `${own}, ${opposite}, ${own} is three writes, even if another caller sends the second`,
    );
  if (statuses.includes("201")) return [];

  const namesRecord = own === "{}";
  const saysUpdate = [operationId, summary].some((name) => meansUpdate(wordsOf(name)));
  if (saysUpdate || (verb.isMethod && meansUpdate(verb.words)))
    return off("answeredWindow", "it updates, so A, B, A is three writes");
  if (statuses.includes("202")) return [];
  const rule = verb.readRule;
  if (rule === "read") return off("window", "by its name it only reads, so it may be sent again");
  if (rule === "query")
    return off("answeredWindow", "it may read or write, so only evident retries are stopped");
  if (mayMeanRead(wordsOf(operationId)))
    return off("window", `if ${operationId} only reads, as its name suggests`, true);
  return namesRecord
    ? off("answeredWindow", "if it updates what its path names: A, B, A is three writes", true)
    : [];
}

function requestIdLines({ headers, body }: OpenApiOperation): DraftLine[] {
  const requires = (name: string, required: boolean): DraftLine[] =>
    required ? [{ option: "requireRequestId", value: true, reason: `the API requires ${name}` }] : [];
  const from = (value: DraftLine["value"]): DraftLine => ({
    option: "requestIdFrom",
    value,
    reason: "the API takes its own request id there",
  });

  const usual = headers.find(({ name }) => REQUEST_ID_HEADERS.includes(name.toLowerCase()));
  if (usual) {
    const reason = `if the API honours ${usual.name} even after a 5xx, for as long as callers retry`;
    return [
      ...requires(usual.name, usual.required),
      { option: "onUnknown", value: "resend", reason, tentative: true },
    ];
  }
  const header = headers.find(
    ({ name }) => REQUEST_ID.test(bare(name)) && headerName.safeParse(name).success,
  );
  if (header) return [from({ header: header.name }), ...requires(header.name, header.required)];
  const member = [...body.properties.keys()].find((name) => REQUEST_ID.test(bare(name)));
  if (member) return [from(pointerTo(member)), ...requires(member, body.required.includes(member))];
  // In some APIs `clientToken` is a request id, but in others it is a credential. Request ids are written to the
  // journal, where a credential must not appear. So this line is drafted as a comment, for the reader to confirm.
  const token = [...body.properties.keys()].find((name) => bare(name) === "clienttoken");
  const reason = "if it is new for each write, and no credential";
  return token ? [{ ...from(pointerTo(token)), reason, tentative: true }] : [];
}

function idLines({ method, path, answer: { properties } }: OpenApiOperation, api: OpenApi): DraftLine[] {
  const hasId = (name: string): boolean => api.schema(properties.get(name)).properties.has("id");
  if (method !== "POST" || properties.has("id") || hasId("data")) return [];
  // Looks for the id of the thing that the path names. For /orders that is order_id or orderId, and not customer_id.
  const thing = bare(segmentsOf(path).at(-1)?.replace(EXTENSION, "") ?? "");
  const things = [thing, thing.replace(/s$/, ""), thing.replace(/es$/, ""), thing.replace(/ies$/, "y")];
  const names = [...properties.keys()];
  const own = names.find((name) =>
    [...things.map((each) => `${each}id`), "id", "uuid", "sid"].includes(bare(name)),
  );
  const wrapper = names.find(
    (name) =>
      (names.length === 1 || things.some((each) => each !== "" && bare(name).endsWith(each))) && hasId(name),
  );
  const value = own ? pointerTo(own) : wrapper && pointerTo(wrapper, "id");
  return value ? [{ option: "idFrom", value, reason: "the answer has no id at /id" }] : [];
}

function answerLines({ answer }: OpenApiOperation): DraftLine[] {
  const flag = SUCCESS_FLAGS.find((name) => answer.possible.includes(name));
  const lines: (DraftLine | false)[] = [
    flag !== undefined && {
      option: "notApplied",
      value: [{ at: pointerTo(flag), is: false }],
      reason: `${flag === "ok" ? "" : "if "}the API refuses a write with a 200 that says ${flag}: false`,
      tentative: flag !== "ok",
    },
    answer.closed && {
      option: "annotate",
      value: "headers",
      reason: "the answer's schema allows no other members",
    },
  ];
  return lines.filter((line) => line !== false);
}

function bare(name: string): string {
  return name.toLowerCase().replace(/[_-]/g, "");
}

function pointerTo(...names: string[]): string {
  return names.map((name) => `/${escapeStep(name)}`).join("");
}
