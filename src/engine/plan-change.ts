import type { TablePlan } from "../filter/plan.ts";
import type { TableState } from "../model/state.ts";
import type { Target } from "../model/table.ts";

const same = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);
const frame = ({ schema, name, metadata, key, columns }: Target) => [
  schema,
  name,
  metadata,
  key.map((at) => columns[at].id),
];

/** What it takes to get from the stored rows to those that this plan calls for. */
export function workFor(
  { table, target, rules, phase }: TableState,
  plan: TablePlan,
): "none" | "alter" | "repair" | "load" {
  if (!table || !target || !rules || !same(frame(target), frame(plan.target))) return "load";
  // An archive may hold rows and values that a plain copy must not.
  if (target.archive && !plan.target.archive) return "load";
  const existed = new Set(table.columns.map(({ id }) => id));
  const exists = new Set(plan.selection.table.columns.map(({ id }) => id));
  const before = new Map(target.columns.map(({ id, type }) => [id, [type, rules.masks[id]]]));
  const after = new Map(plan.target.columns.map(({ id, type }) => [id, [type, plan.applied.masks[id]]]));
  // In place, a column can only come or go along with the source's own, and comes as NULL.
  for (const [id, form] of after) {
    if (before.has(id) ? !same(before.get(id), form) : existed.has(id) || plan.applied.masks[id] !== "")
      return "load";
  }
  if ([...before.keys()].some((id) => !after.has(id) && exists.has(id))) return "load";

  const reshaped = !same(target.columns, plan.target.columns);
  const refiltered = rules.filter !== plan.applied.filter;
  if (!reshaped && !refiltered) return "none";
  if (phase !== "streaming" || (refiltered && (reshaped || target.key.length === 0))) return "load";
  return refiltered ? "repair" : "alter";
}

/** The columns whose stored values the new plan would not have let through. */
export function columnsToForget({ rules }: TableState, { selection, applied }: TablePlan): string[] {
  return selection.table.columns
    .map(({ id }) => id)
    .filter(
      (id) => rules && id in rules.masks && applied.masks[id] !== "" && applied.masks[id] !== rules.masks[id],
    );
}
