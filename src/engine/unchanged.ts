import type { PlanContext, Rules } from "../filter/plan.ts";
import type { Destination } from "../model/destination.ts";
import { RowsiftError, stoppedTable } from "../model/errors.ts";
import type { Source } from "../model/source.ts";
import type { TableState } from "../model/state.ts";
import { tableId } from "../model/table.ts";
import { workFor } from "./plan-change.ts";

/**
 * Throws unless the pipeline has run, and under these very rules. A check starts the pipeline to catch
 * up, and must not take up an edit on the way: a forgotten filter would copy every row.
 */
export async function refuseEditedRules(
  source: Source,
  destination: Destination,
  rules: Rules,
): Promise<void> {
  const state = await destination.readState();
  if (!state?.checkpoint.position) {
    throw new RowsiftError({
      code: "NOT_STARTED",
      cause: "This pipeline has not run yet, or was torn down.",
      remedy: "Start it with `rowsift run`.",
    });
  }
  const catalogue = await source.inspect(() => false);
  const { names, defaultSchema } = catalogue;
  const known = new Map(
    state.tables.filter(({ phase }) => phase !== "removed").map((each) => [each.id, each]),
  );
  const added = names.find(
    (name) =>
      rules.names(name, defaultSchema) && rules.selects(name, defaultSchema) && !known.has(tableId(name)),
  );
  const edited = added
    ? tableId(added)
    : [...known.values()].find((each) => isEdited(each, rules, { source, destination, catalogue }))?.id;
  if (edited === undefined) return;
  throw new RowsiftError({
    code: "CONFIG_CHANGED",
    cause: `The rules for ${edited} are not those that the copy was made under.`,
    remedy: "Put them back, or apply them with `rowsift run --once` and then try again.",
    usage: true,
  });
}

function isEdited(state: TableState, rules: Rules, planning: PlanContext): boolean {
  if (!state.table) return false;
  if (!rules.selects(state.table, planning.catalogue.defaultSchema)) return true;
  try {
    return workFor(state, rules.plan(state.table, planning, state.rules)) !== "none";
  } catch (error) {
    if (stoppedTable(error)) return true;
    throw error;
  }
}
