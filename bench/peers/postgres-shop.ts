import Fastify from "fastify";
import pg from "pg";
import { launch, upstreamUrl } from "./launch.ts";

// An API whose one statement stores an order with its receipt. Without the header, it stores the order alone.

const ORDER = `WITH made AS (INSERT INTO orders (body) VALUES ($1) RETURNING id)
  SELECT id, writegate_receipt($2, jsonb_build_object('id', id), 201) FROM made`;

const pool = new pg.Pool({ connectionString: upstreamUrl });
const app = Fastify();
app.post("/orders", async ({ body, headers }, reply) => {
  const { rows } = await pool.query({ name: "order", text: ORDER, values: [body, headers["write-receipt"]] });
  return reply.code(201).send({ id: rows[0].id });
});
await launch(app);
