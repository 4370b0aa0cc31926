import Fastify, { type FastifyPluginCallback } from "fastify";
import { built } from "./built.ts";
import { redisUrl } from "./launch.ts";
import { serveShop } from "./shop.ts";

type Library = { createGuard(settings: object): Promise<{ fastify: FastifyPluginCallback }> };

const { createGuard } = await built<Library>("library.js");
const app = Fastify();
await app.register(
  (await createGuard({ store: `${redisUrl}?prefix=writeplug:`, storeMayForget: true })).fastify,
);
await serveShop(app);
