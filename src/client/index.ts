export { type Client, type ClientOptions, createClient } from "./client.ts";
export type { LookupInit, LookupResult } from "./lookup.ts";
export type { WriteInit, WriteResult } from "./write.ts";
