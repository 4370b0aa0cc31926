import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/**
 * A network between a client and a port. `link.out` and `link.back` see each chunk, with a function
 * that delivers it and the client's socket, so a test can delay, drop or cut.
 */
export async function linkTo(port) {
  const passes = (_chunk, deliver) => deliver();
  const link = { out: passes, back: passes, heal: () => Object.assign(link, { out: passes, back: passes }) };
  const sockets = [];
  const listener = createServer((client) => {
    const server = connect(port, "127.0.0.1");
    sockets.push(client, server);
    client
      .on("error", () => undefined)
      .on("data", (chunk) => link.out(chunk, () => server.write(chunk), client));
    server
      .on("error", () => undefined)
      .on("data", (chunk) => link.back(chunk, () => client.write(chunk), client));
    server.on("close", () => client.end());
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(link, { port: listener.address().port });
}
