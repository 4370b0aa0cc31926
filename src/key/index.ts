export { canonicalize } from "./canonicalize.ts";
export { contentKey, type Explanation, explainKey, type KeyInput } from "./content-key.ts";
export { KeyError, type KeyErrorCode } from "./key-error.ts";
export type { KeyOptions } from "./options.ts";
export { type ToolCall, toolCallKey } from "./tool-call.ts";
