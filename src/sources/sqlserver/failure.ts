import { StatementError } from "../../drivers/sqlserver/errors.ts";
import { RowsiftError, tableBusy } from "../../model/errors.ts";
import type { TableId } from "../../model/table.ts";

/** Lays the failure of a statement that read one table at that table's door, so that others go on. */
export function failureOf(table: TableId, error: unknown): unknown {
  if (!(error instanceof StatementError)) return error;
  if (error.gaveWay) return tableBusy(table);
  if (error.retry) return error;
  return new RowsiftError({
    code: "TABLE_UNREADABLE",
    scope: { table },
    cause: `SQL Server answered a read of ${table} with ${error.summary}.`,
    remedy: `Check that its filter can be evaluated for every row, and its grants. Then run \`rowsift resync ${table}\`.`,
  });
}
