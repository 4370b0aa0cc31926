import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export interface Row {
  readonly id: number;
  readonly caller: string;
  readonly job: number;
}

/** The share of writes that meet each of four faults: a reset or a 503, before or after the commit. */
export const FAULT_RATE = 0.005;

/** An API with no guard, whose rows are the truth that a run is judged by. */
export class CountingApi {
  /** While this is set, a balancer answers every request in the API's place. */
  isDown = false;
  private readonly rows: Row[] = [];
  private readonly byRequestId = new Map<string, Row>();
  private readonly faulty: boolean;
  private readonly server = createServer((request, response) => {
    // A gateway that is killed can leave a body unfinished, and then there is no write.
    this.serve(request, response).catch(() => response.destroy());
  });

  constructor(faulty: boolean) {
    this.faulty = faulty;
  }

  async listen(): Promise<string> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  async storedRows(): Promise<Row[]> {
    return this.rows;
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  protected async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    // A token is the caller's name, and after a dot the number of its refresh.
    const [caller] = (request.headers.authorization ?? "").split(".");
    const answer = (status: number, body: object): void => {
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    };
    if (this.isDown) return answer(502, { error: "bad gateway" });
    if (request.method === "GET") {
      const row = this.byRequestId.get(`${caller} ${request.url?.split("=")[1]}`);
      return answer(row ? 200 : 404, { id: row?.id });
    }

    const { job } = (await json(request)) as { job: number };
    const fault = this.faulty ? Math.floor(Math.random() / FAULT_RATE) : undefined;
    const fail = (reset: boolean): void =>
      reset ? void request.socket.resetAndDestroy() : answer(503, { error: "try again" });
    if (fault === 0 || fault === 1) return fail(fault === 0);
    const row = { id: this.rows.length + 1, caller, job };
    this.rows.push(row);
    this.byRequestId.set(`${caller} ${request.headers["write-request-id"]}`, row);
    // Time at work, so that a crash finds writes in flight.
    await sleep(Math.random() * 20);
    if (fault === 2 || fault === 3) return fail(fault === 2);
    answer(201, { id: row.id });
  }
}
