import type {
  FastifyPluginCallback,
  FastifyReply,
  FastifyRequest,
  RouteHandlerMethod,
  RouteOptions,
} from "fastify";
import { isGuarded, isSafe } from "../../config/route.ts";
import type { Request } from "../../http/channel.ts";
import { LOOKUP_PATH, lookUp } from "../../http/lookup.ts";
import type { InProcess } from "../in-process.ts";
import { AppChannel, isBodyGone, requestOf } from "./channel.ts";
import type { Release } from "./hooked-reply.ts";
import { HookedReply } from "./hooked-reply.ts";
import { Shield, type ShieldedCall } from "./shield.ts";

/**
 * WRAPPED marks a route whose handler the guard has wrapped. CHANNEL is the property in which a Fastify request carries
 * its AppChannel, the guard's state for that request, from one hook to the next.
 */
const WRAPPED = Symbol("writegate's route");
const CHANNEL = Symbol("writegate's channel");
type Guarded = FastifyRequest & { [CHANNEL]?: (AppChannel & { readonly reply: HookedReply }) | null };

const EARLY_ROUTE =
  "this route was added before writegate's plugin was loaded, so the guard cannot run after its hooks. " +
  "Use await fastify.register(guard.fastify) before you add routes";
const BODY_GONE =
  "an onRequest hook has read the body before writegate's plugin could. Register guard.fastify before that hook";

/**
 * Returns the guard's Fastify plugin. It reads the body in `onRequest`, decides just before the handler whether the
 * write may run, and holds the answer in `onSend` until it is stored.
 */
export function fastifyPlugin(host: InProcess): FastifyPluginCallback {
  const plugin: FastifyPluginCallback = (app, _options, registered) => {
    app.decorateRequest(CHANNEL, null);
    app.addHook("onRoute", (route) => wrapRoute(host, route));
    app.addHook("onRequest", (request, reply, done) => begin(host, request, reply, done));
    const url = `${LOOKUP_PATH}:key`;
    if (!app.hasRoute({ method: "GET", url: app.prefix + url }))
      app.get<{ Params: { key: string } }>(
        url,
        { schema: { hide: true } as object },
        async (request, reply) => {
          const target = LOOKUP_PATH + encodeURIComponent(request.params.key);
          const { status, headers, body } = await lookUp(host.deps, { ...headOf(host, request), target });
          headers.forEach((name, value) => void reply.header(name, value));
          return reply.code(status).send(body);
        },
      );
    registered();
  };
  // `skip-override` is Fastify's documented way to apply a plugin's hooks to routes outside the plugin.
  return Object.assign(plugin, {
    [Symbol.for("skip-override")]: true,
    [Symbol.for("fastify.display-name")]: "writegate",
  });
}

function headOf(host: InProcess, { raw, ip }: FastifyRequest): Request {
  return requestOf(host, raw, { url: raw.url ?? "/", ip, anyCase: false });
}

function begin(host: InProcess, request: Guarded, reply: FastifyReply, done: (error?: Error) => void): void {
  const { raw } = request;
  const head = isSafe(request.method) || request.is404 ? undefined : headOf(host, request);
  if (!head || !isGuarded(head.method, head.route) || head.route.mode === "off") return void done();
  const fault = !(WRAPPED in request.routeOptions.config) ? EARLY_ROUTE : isBodyGone(raw) && BODY_GONE;
  if (fault) {
    host.deps.log.warnOnce(fault);
    return void done(head.route.mode === "observe" ? undefined : new Error(fault));
  }

  const shield = new Shield();
  const hooked = new HookedReply(reply, shield, head.route);
  const channel = new AppChannel(host, head, raw, hooked, shield);
  request[CHANNEL] = channel as Guarded[typeof CHANNEL];
  reply.raw.once("close", () => {
    // A hook, such as one for authentication, may have answered before the handler was reached. Then the guard never
    // ran, and so did not clean up. The next two lines do the cleanup: they resume the paused socket, and free the
    // memory reserved for the body.
    shield.lower();
    if (!hooked.isGuarded) channel.memory.close();
    hooked.closedEarly();
  });
  // An error in reading the body is ignored here. The guard reports it later, after hooks such as authentication have
  // run.
  const goOn = (): void => done();
  channel.readBody().then(goOn, goOn);
}

function wrapRoute(host: InProcess, route: RouteOptions): void {
  if ([route.method].flat().every(isSafe)) return;
  const { handler } = route;
  route.config = { ...route.config, [WRAPPED]: true };
  route.onSend = [...[route.onSend ?? []].flat(), onSend] as RouteOptions["onSend"];
  route.handler = function (request: Guarded, reply) {
    const channel = request[CHANNEL];
    if (!channel) return handler.call(this, request, reply);
    // Fastify treats this promise as the handler's result. If it resolves to `reply`, Fastify sends nothing itself, and
    // leaves that to whoever calls `reply.send`.
    return new Promise((resolve, reject) => {
      const hooked = channel.reply;
      hooked.guard(() => resolve(reply));
      const runHandler = (call: ShieldedCall): void =>
        void hooked.run(call, () => handler.call(this, request, reply)).then(resolve, reject);
      channel.handle = runHandler;
      host.guard(channel.request, channel).catch((error: Error) => {
        host.deps.log.warn(`internal error, please report it: ${error.stack}`);
        reply.raw.destroy();
      });
    });
  } satisfies RouteHandlerMethod;
}

function onSend(request: Guarded, _reply: FastifyReply, payload: unknown, done: Release): void {
  const hooked = request[CHANNEL]?.reply;
  if (hooked?.isGuarded) hooked.hold(payload, done);
  else done(null, payload);
}
