import type { Statement } from "../../drivers/sqlserver/session.ts";
import { type Batch, cellAt } from "../../model/batch.ts";
import type { Field } from "./layout.ts";

/** Well below the server's limit of 2,100 a statement. */
const PARAMETERS_PER_LIST = 500;

export const ROW_NUMBER = "[rowsift row number]";

/** A batch's rows as tables named `v`, with the fields' names, types and collations. */
export function* valueLists(
  fields: Field[],
  values: Batch,
): Generator<Required<Statement> & { rows: number[] }> {
  const step = Math.ceil(PARAMETERS_PER_LIST / Math.max(1, fields.length));
  const names = [ROW_NUMBER, ...fields.map(({ name }) => name)].join(", ");
  for (let from = 0; from < values.rows; from += step) {
    const rows = Array.from({ length: Math.min(step, values.rows - from) }, (_, index) => from + index);
    const parameters: Statement["parameters"] = [];
    const tuples = rows.map((row, index) => {
      const cells = fields.map((field, column) => field.bind(cellAt(values, row, column), parameters));
      return `(${[index, ...cells].join(", ")})`;
    });
    yield { sql: `(VALUES ${tuples.join(", ")}) AS v (${names})`, parameters, rows };
  }
}
