import { serve } from "./forwarder.ts";

// The ceiling for replays: it reads each body, and answers with a constant.
await serve(async () => ({ status: 201, type: "application/json", body: '{"id":"ord_5f2c81d07a"}' }));
