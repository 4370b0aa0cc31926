import { homedir } from "node:os";
import { join } from "node:path";

/**
 * Returns the folder for the files of `writegate mcp`. It does not depend on the working folder, because an MCP host
 * may start the command anywhere.
 */
export function stateFolder(): string {
  const { XDG_STATE_HOME, LOCALAPPDATA } = process.env;
  const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/state";
  return join(XDG_STATE_HOME || LOCALAPPDATA || join(homedir(), usual), "writegate");
}

export function usualStore(): string {
  return join(stateFolder(), "mcp.db");
}
