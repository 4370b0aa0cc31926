import { byIdAlone } from "../config/route.ts";
import type { Notes } from "../engine/notes.ts";
import { unlessProblem } from "../flow/content.ts";
import type { Body } from "../http/body/body.ts";
import type { Request } from "../http/channel.ts";
import type { HttpOperation } from "../http/protocol.ts";
import {
  type Codec,
  type Identify,
  PASS,
  PASS_AS_READ,
  type Parsed,
  type Protocol,
  refused,
} from "../http/protocol.ts";
import { graphqlCodec } from "./codec.ts";
import { inspectGraphql, unparsedGraphql } from "./inspect.ts";
import { PersistedQueries } from "./persisted.ts";

/** GraphQL over HTTP: a mutation is a write, and queries and subscriptions pass. */
export class Graphql implements Protocol {
  readonly onlyWrites = false;
  private readonly persisted: PersistedQueries;

  constructor(notes: Notes) {
    this.persisted = new PersistedQueries(notes);
  }

  codecFor(request: Request): Codec {
    return graphqlCodec(request, "unread");
  }

  async parse(request: Request, body: Body, identify: Identify): Promise<Parsed> {
    const { route } = request;
    const found = await body.inspectAnySize(inspectGraphql, request, unparsedGraphql);
    const kind = found.persisted ? await this.persisted.kindOf(found.persisted, found.kind) : found.kind;
    if (kind === undefined) return PASS_AS_READ;

    const { name, matchedBy, doubtful, hasArguments } = kind;
    const operation: HttpOperation = {
      name,
      route: matchedBy === "id" ? byIdAlone(route) : route,
      codec: graphqlCodec(request, found.batchLength || "single"),
      arguments: found.arguments,
    };
    try {
      const content = unlessProblem(found.content);
      if (content === undefined || (doubtful && content.requestId === undefined)) return PASS;
      return {
        kind: "write",
        operation,
        identity: await identify(route),
        content: hasArguments ? { ...content, print: { ...content.print, blank: false } } : content,
        action: name,
        // A retry may have a different `action` than the first attempt, if one sends a persisted query's hash and the
        // other sends the full text. This flag lets the request id match them anyway.
        idSpansActions: true,
      };
    } catch (error) {
      return refused(operation, error);
    }
  }
}
