import { hasCode } from "../model/errors.ts";
import { tableId } from "../model/table.ts";
import { type Context, pause } from "./context.ts";
import type { Replica } from "./replica.ts";

const RETRY_MILLISECONDS = 1000;

/**
 * Takes stopped tables out of the source's log, beside the stream. Left in, one that lost its key
 * could make the application's updates fail.
 */
export function dismiss(context: Context, replicas: Replica[], all: () => Iterable<Replica>): void {
  const leaving = replicas.filter((replica) => replica.enlisted && replica.stopped);
  if (leaving.length === 0) return;
  const { source } = context;

  const attempt = async (): Promise<void> => {
    const ids = new Set(leaving.map(({ id }) => id));
    // A table that never began to load has no stored definition, and a renamed one has no other.
    const { entries } = await source.inspect((name) => ids.has(tableId(name)));
    const followed = new Set([...all()].map(({ plan }) => plan?.selection.table.origin));
    const tables = [...leaving.map(({ state }) => state), ...entries].flatMap(({ table }) =>
      table && (table.origin === undefined || !followed.has(table.origin)) ? [table] : [],
    );
    try {
      await source.dismiss(tables);
    } catch (error) {
      if (!hasCode(error, "TABLE_BUSY")) throw error;
      for (const replica of leaving) replica.enlisted = true;
      // Not awaited, so that no admission waits for the lock.
      void pause(RETRY_MILLISECONDS).then(() => dismiss(context, leaving, all));
    }
  };
  const done = Promise.all(leaving.map(({ dismissal }) => dismissal))
    .then(attempt)
    .catch(context.abort);
  for (const replica of leaving) {
    replica.enlisted = false;
    replica.dismissal = done;
  }
}
