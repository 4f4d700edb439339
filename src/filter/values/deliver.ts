import { type Batch, NULL, Op, pickColumns, UNKNOWN } from "../../model/batch.ts";
import { BatchBuilder } from "../../model/batch-builder.ts";
import type { ValueTest } from "../../model/types.ts";

/** How one source column becomes one of the target's. */
export interface Route {
  source: number;
  /** Every cell becomes NULL. */
  nullify?: boolean;
  /** Gives a value's new text, or nothing if it does not fit. Absent if the bytes stay. */
  rewrite?: (bytes: Buffer, start: number, end: number) => string | undefined;
  holds?: ValueTest;
  /** Makes the error for a value that does not fit. Absent if such a value becomes NULL. */
  refuse?: () => Error;
}

/** In a table that is `keyed`, a row that goes away carries nothing but its key. */
export function deliverer(
  routes: Route[],
  keyed: boolean,
): (batch: Batch) => { batch: Batch; nulled: number } {
  const sources = routes.map(({ source }) => source);
  const copies = routes.some(({ rewrite, nullify }) => rewrite || nullify);
  const tested = routes.flatMap(({ holds, refuse }, column) => (holds ? [{ column, holds, refuse }] : []));

  return (input) => {
    let { batch, nulled } = copies
      ? rewritten(input, routes, keyed)
      : { batch: pickColumns(input, sources), nulled: 0 };
    const { rows, width, bytes, starts, lengths, ops } = batch;
    // Row by row, so that each is fetched from memory once.
    for (let row = 0; row < rows && tested.length > 0; row++) {
      for (let test = 0; test < tested.length; test++) {
        const { column, holds, refuse } = tested[test];
        const cell = row * width + column;
        const length = lengths[cell];
        if (length < 0 || ops[row] === Op.Truncate) continue;
        if (holds(bytes, starts[cell], starts[cell] + length)) continue;
        if (refuse) throw refuse();
        // The caller still owns the input's arrays.
        if (batch === input) batch = { ...input, lengths: lengths.slice() };
        batch.lengths[cell] = NULL;
        nulled++;
      }
    }
    return { batch, nulled };
  };
}

/** Copies into a buffer of its own, so that no masked value travels on between the cells. */
function rewritten(input: Batch, routes: Route[], keyed: boolean): { batch: Batch; nulled: number } {
  const { rows, width, bytes, starts, lengths, ops, times } = input;
  const builder = new BatchBuilder(routes.length, rows, rows * routes.length * 16);
  let nulled = 0;
  for (let row = 0; row < rows; row++) {
    const op = ops[row] as Op;
    const keyOnly = keyed && (op === Op.Delete || op === Op.Leave);
    builder.addRow(op, times[row]);
    for (const { source, nullify, rewrite, refuse } of routes) {
      const cell = row * width + source;
      const length = lengths[cell];
      if (op === Op.Truncate) builder.add(undefined);
      else if (nullify) builder.add(keyOnly && length === UNKNOWN ? undefined : null);
      else if (!rewrite || length < 0) builder.copyCell(input, cell);
      else {
        const text = rewrite(bytes, starts[cell], starts[cell] + length);
        if (text === undefined) {
          if (refuse) throw refuse();
          nulled++;
        }
        builder.add(text ?? null);
      }
    }
  }
  return { batch: builder.finish(), nulled };
}
