import type { TablePlan } from "../filter/plan.ts";
import { RowsiftError } from "../model/errors.ts";
import type { TableId } from "../model/table.ts";
import type { Context } from "./context.ts";
import type { Replica } from "./replica.ts";
import type { Survey } from "./survey.ts";

export interface AdmissionHooks {
  survey(only: (id: TableId) => boolean): Promise<Survey>;
  refuse(replica: Replica, problem: RowsiftError): void;
  /** Called with tables that have just been enlisted, some of which may have been stopped meanwhile. */
  enlisted(replicas: Replica[]): void;
  /** Called at a mark. The log carries every later change to these tables, in the planned definition. */
  begin(plans: Map<Replica, TablePlan>, admission: symbol): Promise<void>;
}

/** Gets tables ready to load. It may wait long for the source, so it runs beside the stream. */
export function admit(context: Context, replicas: Replica[], hooks: AdmissionHooks): void {
  if (replicas.length === 0) return;
  const admission = Symbol();
  for (const replica of replicas) replica.admission = admission;
  const plans = new Map<Replica, TablePlan>();
  const current = () => replicas.filter((replica) => replica.admission === admission);

  const prepare = async () => {
    const ids = new Set(current().map(({ id }) => id));
    if (ids.size === 0) return;
    const { candidates } = await hooks.survey((id) => ids.has(id));
    for (const replica of current()) {
      const candidate = candidates.get(replica.id);
      replica.estimatedRows = candidate?.estimatedRows ?? 0;
      if (candidate?.plan) plans.set(replica, candidate.plan);
      else hooks.refuse(replica, candidate?.problem ?? tableGone(replica.id));
    }
    const joining = current();
    if (joining.length === 0) return;
    const problems = await context.source.enlist(
      joining.map((replica) => (plans.get(replica) as TablePlan).selection.table),
    );
    for (const replica of joining) replica.enlisted = true;
    hooks.enlisted(joining);
    for (const replica of current()) {
      const problem = problems.get(replica.id);
      if (problem) hooks.refuse(replica, problem);
    }
  };

  (async () => {
    await Promise.all(replicas.map(({ dismissal }) => dismissal));
    await prepare();
    // Enlisting is part of a definition, and the writers to wait out are those older than the final one.
    await prepare();
    if (current().length === 0) return;
    context.agenda.afterAll(() =>
      hooks.begin(new Map(current().map((replica) => [replica, plans.get(replica) as TablePlan])), admission),
    );
  })().catch(context.abort);
}

function tableGone(table: TableId): RowsiftError {
  return new RowsiftError({
    code: "TABLE_DROPPED",
    scope: { table },
    cause: `The source no longer has ${table}: it was dropped or renamed.`,
    remedy: "Bring it back, or take it out of the config. Its rows stay in the destination.",
  });
}
