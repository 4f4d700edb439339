import { RowsiftError } from "../../model/errors.ts";
import type { TableId } from "../../model/table.ts";

/** The database refused a statement for what it said or met, and is otherwise well. Dialects throw this. */
export function refusedStatement(kind: string): RowsiftError {
  return new RowsiftError({
    code: "DESTINATION_REFUSED",
    cause: `The destination refused a statement (${kind}).`,
    remedy: "Check what was changed there by hand: columns, constraints, indexes or grants.",
  });
}

/** Makes a refused statement stop only the table that it was for. */
export async function forTable<T>(table: TableId, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof RowsiftError) || error.code !== "DESTINATION_REFUSED" || error.scope) throw error;
    throw new RowsiftError({
      code: error.code,
      scope: { table },
      cause: error.cause.replace("a statement", `a statement for ${table}`),
      remedy: `${error.remedy} The table is loaded again by itself.`,
    });
  }
}
