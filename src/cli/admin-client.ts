import { HANDLE, type Incidents, type WriteItem, type WritePage } from "../admin/contract.ts";
import { AdminError, type Call, jsonIn, type Transport } from "./admin-transport.ts";

export type QueryParameters = Readonly<Record<string, string | boolean | readonly string[] | undefined>>;

const PAGE_SIZE = 100;

export class AdminClient {
  private readonly transport: Transport;

  constructor(transport: Transport) {
    this.transport = transport;
  }

  /** Yields the writes, newest first, and fetches each page only when it is needed. */
  async *list(filter: QueryParameters): AsyncGenerator<WriteItem> {
    let cursor: string | undefined;
    do {
      const query = queryOf({ ...filter, limit: String(PAGE_SIZE), cursor });
      const page = await this.call<WritePage>("GET", `writes?${query}`);
      yield* page.writes;
      cursor = page.next ?? undefined;
    } while (cursor !== undefined);
  }

  /** Yields the writes whose handle (store key), request id, content key or API-assigned id equals `name`. */
  async *named(name: string): AsyncGenerator<WriteItem> {
    if (HANDLE.test(name)) yield await this.call<WriteItem>("GET", `writes/${name}`);
    else yield* this.list({ find: name });
  }

  incidents(selection: QueryParameters): Promise<Incidents> {
    return this.call("GET", `incidents?${queryOf(selection)}`);
  }

  async call<Answer = undefined>(method: Call["method"], path: string, body?: string): Promise<Answer> {
    const headers = { ...(body && { "content-type": "application/json" }) };
    const { status, text } = await this.transport.send({ method, path, headers, body });
    const answer = jsonIn(text);
    if (status === 204 || (status === 200 && answer)) return answer as Answer;
    throw new AdminError(answer?.detail ?? `the answer had the status ${status}`);
  }
}

export function queryOf(parameters: QueryParameters): URLSearchParams {
  const given = Object.entries(parameters).flatMap(([name, values = []]) =>
    [values].flat().map((value): [string, string] => [name, String(value)]),
  );
  return new URLSearchParams(given);
}
