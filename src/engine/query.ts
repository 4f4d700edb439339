import type { Destination, QueryResult } from "../model/destination.ts";
import { RowsiftError } from "../model/errors.ts";

export async function queryDestination(destination: Destination, sql: string): Promise<QueryResult> {
  if (destination.query) return destination.query(sql);
  throw new RowsiftError({
    code: "QUERY_UNSUPPORTED",
    cause: "This destination cannot be queried.",
    remedy: "Read it with its own tools.",
    usage: true,
  });
}
