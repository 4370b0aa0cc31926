import proxy from "@fastify/http-proxy";
import Fastify from "fastify";
import { launch, upstreamUrl } from "./launch.ts";

const app = Fastify();
await app.register(proxy, { upstream: upstreamUrl });
await launch(app);
