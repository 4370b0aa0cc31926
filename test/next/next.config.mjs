import { join } from "node:path";

// The package's own dependencies are those of the repository.
export default { turbopack: { root: join(import.meta.dirname, "../..") } };
