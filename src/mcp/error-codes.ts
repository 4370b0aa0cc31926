// The error codes that JSON-RPC 2.0 defines, in its section 5.1.

export const PARSE_ERROR = -32700;
export const INVALID_REQUEST = -32600;
export const METHOD_NOT_FOUND = -32601;
/** MCP servers use this code for an unknown tool or task, as well as for invalid parameters. */
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;
