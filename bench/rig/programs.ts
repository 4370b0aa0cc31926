import { spawnSync } from "node:child_process";
import { delimiter } from "node:path";

const DEBIAN_PACKAGES = { wrk: "wrk", nginx: "nginx-light", "redis-server": "redis-server" };

/** Debian keeps nginx off an ordinary user's PATH. */
export const PATH = `${process.env.PATH}${delimiter}/usr/sbin`;

export function requirePrograms(): void {
  const missing = Object.entries(DEBIAN_PACKAGES)
    .filter(([program]) => spawnSync(program, ["-v"], { env: { PATH } }).error)
    .map(([, name]) => name);
  if (missing.length > 0) {
    throw new Error(`a program is missing. On Debian: apt-get install ${missing.join(" ")}`);
  }
}
