import { STATUS_CODES } from "node:http";
import type { FastifyError, FastifyInstance, FastifyRequest } from "fastify";
import type { Routes } from "../config/routes.ts";
import type { Runtime } from "../engine/runtime.ts";
import { StoreError } from "../engine/store-error.ts";
import type { WriteAdmin } from "../engine/write-admin.ts";
import type { Journal } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import { JsonDocument } from "../json/document.ts";
import { compare, comparisonSchema } from "./compare.ts";
import type { Overview } from "./contract.ts";
import { incidentsIn } from "./incidents.ts";
import { AdminProblem, invalid, parsed } from "./problem.ts";
import {
  incidentsQuery,
  listQuery,
  namedAttempt,
  resolveAllBody,
  resolveBody,
  searchQuery,
  subjectOf,
  trustBody,
} from "./requests.ts";
import { type Operator, Rulings } from "./rulings.ts";
import type { TrustAdmin } from "./trust.ts";
import { itemJson, Writes } from "./writes.ts";

export interface ApiParts {
  /** Returns the name of the operator whose token this is, or undefined for a wrong token. */
  operatorWith(token: string): string | undefined;
  readonly writeAdmin: WriteAdmin;
  readonly trustAdmin: TrustAdmin;
  readonly journal: Journal;
  readonly routes: Routes;
  readonly runtime: Runtime;
  readonly log: Log;
  /**
   * Returns the console's overview. This method is absent when `writegate writes` opens a store directly, because no
   * gateway is running then.
   */
  overview?(): Promise<Overview>;
}

const MAX_BODY_BYTES = 2 ** 20;
const OPERATOR_NAME = "operatorName";
const JSON_TYPE = "application/json; charset=utf-8";

type OneWrite = { Params: { write: string } };

/** Serves the calls under `/api`, each of which needs a token. `docs/admin.md` describes them. */
export async function api(app: FastifyInstance, parts: ApiParts): Promise<void> {
  const { writeAdmin, trustAdmin, routes, journal, overview } = parts;
  const writes = new Writes(writeAdmin, routes, journal.pseudonyms);
  const rulings = new Rulings(writeAdmin, routes, journal);

  app.decorateRequest(OPERATOR_NAME, "");
  app.addHook("onRequest", async (request, reply) => {
    const [, given = ""] = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "") ?? [];
    const name = parts.operatorWith(given);
    if (name !== undefined) return request.setDecorator(OPERATOR_NAME, name);
    reply.header("WWW-Authenticate", 'Bearer realm="writegate"');
    throw new AdminProblem(
      401,
      "unauthorized",
      "Send the gateway's admin.token, or one of its admin.tokens, as Authorization: Bearer TOKEN.",
    );
  });
  // Bodies are kept as raw bytes, because Fastify's JSON parser would round a 64-bit id. Any content type is accepted,
  // because `curl -d` labels a JSON body as a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer", bodyLimit: MAX_BODY_BYTES }, (_request, body, done) =>
    done(null, body),
  );
  app.setNotFoundHandler(async () => {
    throw new AdminProblem(404, "not_found", "There is no such method and path. See docs/admin.md.");
  });
  app.setErrorHandler((error: FastifyError, request, reply) => {
    const { status, reason, message: detail } = rejectionFor(error, request, parts);
    const problem = { type: `urn:writegate:${reason}`, title: STATUS_CODES[status], status, detail, reason };
    return reply.code(status).type("application/problem+json").send(problem);
  });

  app.get("/writes", async ({ query }, reply) => {
    const page = await writes.list(parsed(listQuery, query));
    return reply
      .type(JSON_TYPE)
      .send(`{"writes":[${page.writes.map(itemJson).join(",")}],"next":${JSON.stringify(page.next)}}`);
  });
  app.get<OneWrite>("/writes/:write", async ({ params }, reply) =>
    reply.type(JSON_TYPE).send(itemJson(await writes.show(params.write))),
  );
  app.post<OneWrite>("/writes/:write/resolve", async (request, reply) => {
    const body = documentIn(request);
    const { outcome, correct, status, ...named } = parsed(resolveBody, body.value);
    const answer = body.textAt("/body");
    const given =
      (status ?? answer) === undefined
        ? undefined
        : await rulings.answerFor(request.params.write, status, answer);
    const finding =
      outcome === "applied"
        ? { outcome, id: body.textAt("/id") ?? given?.id, response: given?.response, correct }
        : { outcome };
    await rulings.resolve(request.params.write, { ...finding, ...subjectOf(named) }, operatorOf(request));
    return reply.code(204).send();
  });
  app.delete<OneWrite>("/writes/:write", async (request, reply) => {
    // If a client passes `sent_at`, the write is deleted only if its latest attempt was sent at exactly that time. Both
    // the query and the body are read, so that this safeguard is never silently ignored.
    const inBody = (request.body as Buffer | undefined)?.length ? documentIn(request).value : {};
    const named = { ...parsed(namedAttempt, inBody), ...parsed(namedAttempt, request.query) };
    await rulings.forget(request.params.write, subjectOf(named), operatorOf(request));
    return reply.code(204).send();
  });
  app.get("/incidents", async ({ query }) => incidentsIn(writeAdmin, routes, parsed(incidentsQuery, query)));
  app.post("/incidents/resolve", async (request) =>
    rulings.resolveAll(parsed(resolveAllBody, documentIn(request).value), operatorOf(request)),
  );
  app.get("/search", async ({ query }) => writes.search(parsed(searchQuery, query).prefix));
  app.get("/receipts", async () => ({ routes: await trustAdmin.list() }));
  app.post("/receipts/trust", async (request) => {
    const restored = await trustAdmin.restore(parsed(trustBody, documentIn(request).value), writeAdmin.now());
    parts.log.info(
      `trust in the receipts of ${restored.route} was restored (operator: ${operatorOf(request).name})`,
    );
    return restored;
  });
  if (overview) app.get("/overview", overview);
  app.post("/compare", async (request) =>
    compare(parsed(comparisonSchema, documentIn(request).value), routes),
  );
}

function documentIn({ body }: FastifyRequest): JsonDocument {
  const document = new JsonDocument((body as Buffer | undefined) ?? new Uint8Array());
  if (document.value === undefined) throw invalid("The body is not JSON.");
  return document;
}

/** Identifies the operator for the journal by token and socket address only, because headers could be forged. */
function operatorOf(request: FastifyRequest): Operator {
  const { remoteAddress, remotePort } = request.socket;
  return {
    name: request.getDecorator<string>(OPERATOR_NAME),
    address: [remoteAddress, remotePort].filter(Boolean).join(":"),
  };
}

function rejectionFor(
  error: FastifyError,
  { method }: FastifyRequest,
  { runtime, log }: ApiParts,
): AdminProblem {
  const { statusCode = 500, message, stack } = error;
  if (error instanceof AdminProblem) return error;
  if (error instanceof StoreError) {
    runtime.storeFailed(error);
    const advice =
      method === "GET" ? "Try again." : "The change may have been made, so look before you try again.";
    return new AdminProblem(503, "store_unavailable", `The store failed (${message}). ${advice}`);
  }
  if (statusCode === 413) return new AdminProblem(413, "body_too_large", "Send at most 1 MiB in all.");
  if (statusCode < 500) return invalid(message);
  log.warn(`internal error, please report it: ${stack}`);
  return new AdminProblem(500, "internal_error", "The gateway's log says what went wrong.");
}
