import { forward, serve } from "./forwarder.ts";

await serve(forward);
