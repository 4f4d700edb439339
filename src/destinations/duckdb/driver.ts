import { createRequire } from "node:module";

/** Importing it would first parse its hundred files for export names, which doubles the time to load. */
export const duckdb = createRequire(import.meta.url)("@duckdb/node-api") as typeof import("@duckdb/node-api");
