import Fastify, { type FastifyRequest } from "fastify";
import { Pool } from "undici";
import { launch, upstreamUrl } from "./launch.ts";

// The least that a proxy on Fastify and undici can do, so that a guard is not charged for its host.

export type Call = FastifyRequest<{ Body: Buffer | undefined }>;

export type Answer = { status: number; type: string; body: string };

const pool = new Pool(upstreamUrl);

export function forward({ method, url, headers, body }: Call): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let status = 0;
    let type = "";
    pool.dispatch(
      { method, path: url, headers, body },
      {
        // undici tells its two kinds of handler apart by this method.
        onRequestStart: () => undefined,
        onResponseStart: (_, statusCode, fields) => {
          status = statusCode;
          type = String(fields["content-type"]);
        },
        onResponseData: (_, chunk) => chunks.push(chunk),
        onResponseEnd: () => resolve({ status, type, body: Buffer.concat(chunks).toString() }),
        onResponseError: (_, error) => reject(error),
      },
    );
  });
}

/** Bodies stay bytes, so that no peer pays to serialise one again. */
export function serve(answer: (call: Call) => Promise<Answer>): Promise<void> {
  const app = Fastify();
  app.addContentTypeParser("application/json", { parseAs: "buffer" }, (_, body, done) => done(null, body));
  app.all("/*", async (call: Call, reply) => {
    const { status, type, body } = await answer(call);
    reply.code(status).type(type);
    return body;
  });
  return launch(app);
}
