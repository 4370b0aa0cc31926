import { request } from "undici";
import { JsonDocument } from "../json/document.ts";
import { UsageError } from "./flags.ts";

/** The admin API refused a call, or could not be reached. */
export class AdminError extends Error {
  override readonly name = "AdminError";
}

export interface Call {
  readonly method: "GET" | "POST" | "DELETE";
  /** The path and query below `/api/`. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
}

export interface AdminReply {
  readonly status: number;
  readonly text: string;
}

/** Delivers calls to the admin API, either over HTTP or within this process. */
export interface Transport {
  send(call: Call): Promise<AdminReply>;
  close?(): Promise<void>;
}

const PATIENCE_MS = 30_000;

/** Sends calls to a gateway's admin listener over HTTP, with the admin token. */
export class ListenerTransport implements Transport {
  private readonly base: URL;
  private readonly token: string;
  private checked = false;

  /** `address` is a URL, or HOST:PORT or a port as in `admin.listen`. */
  constructor(address: string | undefined, token: string | undefined) {
    if (!address?.trim())
      throw new UsageError("name the gateway's admin listener with --admin URL, or its store with --store");
    const text = address.trim().replace(/^:?(?=\d+$)/, "127.0.0.1:");
    const base = URL.parse(text.includes("://") ? text : `http://${text}`);
    if (!base || !/^https?:$/.test(base.protocol))
      throw new UsageError("--admin: use a URL such as http://127.0.0.1:9090");
    base.pathname = base.pathname.replace(/\/*$/, "/api/");
    this.base = base;
    this.token = token?.trim() ?? "";
    if (!/^[!-~]+$/.test(this.token))
      throw new UsageError(
        "put the gateway's admin.token, or your own from admin.tokens, in WRITEGATE_ADMIN_TOKEN",
      );
  }

  async send(call: Call): Promise<AdminReply> {
    await this.checkListener();
    const headers = { ...call.headers, authorization: `Bearer ${this.token}` };
    const reply = await this.exchange({ ...call, headers }).catch((error: Error) => {
      if (call.method !== "GET")
        error.message += ". The change may have been made, so look before you try again";
      throw error;
    });
    if (reply.status === 401)
      throw new AdminError(`${this.base.origin} refused the token in WRITEGATE_ADMIN_TOKEN`);
    return reply;
  }

  /**
   * Makes a first call without the token, to check that this is an admin listener. Otherwise, if the user named the
   * proxy's port by mistake, the proxy would forward the token to the API.
   */
  private async checkListener(): Promise<void> {
    if (this.checked) return;
    const { text } = await this.exchange({ method: "GET", path: "writes", headers: {} });
    if (jsonIn(text)?.type !== "urn:writegate:unauthorized")
      throw new AdminError(`${this.base.origin} is not an admin listener. Use the address in admin.listen`);
    this.checked = true;
  }

  private async exchange({ path, ...options }: Call): Promise<AdminReply> {
    try {
      const { statusCode, body } = await request(new URL(path, this.base), {
        ...options,
        signal: AbortSignal.timeout(PATIENCE_MS),
      });
      return { status: statusCode, text: await body.text() };
    } catch (error) {
      const { message, code } = error as NodeJS.ErrnoException;
      throw new AdminError(`no answer from ${this.base.origin}: ${message || code}`);
    }
  }
}

export function jsonIn(text: string): { type?: string; detail?: string } | undefined {
  return new JsonDocument(text).value as ReturnType<typeof jsonIn>;
}
