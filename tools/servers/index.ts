/** Throwaway servers on loopback, for the demo, the tests and the benchmark. None outlives its process. */
export { type MysqlFlavor, type MysqlOptions, type MysqlServer, startMysql } from "./mysql.ts";
export { type PostgresOptions, type PostgresServer, startPostgres } from "./postgres.ts";
export { freePort } from "./process.ts";
