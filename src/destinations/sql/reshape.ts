import type { TableStep } from "../../model/destination.ts";
import { type RowsiftError, stoppedTable } from "../../model/errors.ts";
import type { Target } from "../../model/table.ts";
import { hasRun, perform } from "./actions.ts";
import { Places } from "./adoption.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { forTable } from "./errors.ts";
import { failed, type Ledger } from "./ledger.ts";
import type { Entry, Intent, Progress } from "./state-store.ts";
import { Steps } from "./steps.ts";

/** Takes tables' steps: in one transaction, or where DDL commits, each by way of a stored intent. */
export class Reshaper {
  constructor(
    private readonly dialect: Dialect,
    private readonly ledger: Ledger,
    private readonly retains: boolean,
  ) {}

  async take(steps: TableStep[]): Promise<void> {
    const { dialect, ledger } = this;
    const places = new Places(dialect, ledger.stored.entries.values());
    for (const { kind, state } of steps) if (kind === "load") places.take(located(dialect, state.target));
    if (!dialect.ddlCommits) {
      return ledger.commit(async (session, progress, entries) => {
        for (const step of steps) {
          const intent = await this.plan(session, step);
          await forTable(step.state.id, async () => {
            for (const action of intent.actions) await perform(dialect, session, action);
          });
          conclude(intent, progress, entries);
        }
      });
    }
    for (const step of steps) {
      // The engine offers a step again if a later one in the same call was refused.
      if (JSON.stringify(ledger.stored.entries.get(step.state.id)?.state) === JSON.stringify(step.state))
        continue;
      await ledger.commit(async (session, progress) => {
        progress.intent = await this.plan(session, step);
      });
      await this.finish(() => []);
    }
  }

  /** Finishes the step that a crash interrupted, if there is one. */
  async resume(): Promise<void> {
    const { intent } = this.ledger.stored.progress;
    if (!intent) return;
    const { state } = intent.entry;
    const earlier = this.ledger.stored.entries.get(state.id);
    await this.finish((error) => (earlier ? [failed(earlier, error)] : [])).catch((error: unknown) => {
      if (!stoppedTable(error)) throw error;
    });
  }

  private async plan(session: SqlSession, step: TableStep): Promise<Intent> {
    const { dialect, ledger } = this;
    const { state } = step;
    const steps = new Steps(dialect, session, ledger.stored.progress, this.retains);
    const placed = { ...step, state: { ...state, target: located(dialect, state.target) } };
    const { actions, layout } = await forTable(state.id, () => steps.plan(placed, ledger.layout(state.id)));
    return { kind: step.kind, actions, done: 0, entry: { state, layout } };
  }

  /** A step that the database refuses is given up. The load that follows mends what it left. */
  private async finish(refused: (error: RowsiftError) => Entry[]): Promise<void> {
    const intent = this.ledger.stored.progress.intent as Intent;
    try {
      await forTable(intent.entry.state.id, () => this.carryOut(intent));
    } catch (error) {
      if (stoppedTable(error)) {
        await this.ledger.commit(async (_session, progress, entries) => {
          progress.intent = undefined;
          entries.push(...refused(error as RowsiftError));
        });
      }
      throw error;
    }
    await this.ledger.commit(async (_session, progress, entries) => conclude(intent, progress, entries));
  }

  private async carryOut(intent: Intent): Promise<void> {
    const { dialect, ledger } = this;
    const mark = (done: number, work?: (session: SqlSession) => Promise<void>) =>
      ledger.commit(async (session, progress) => {
        await work?.(session);
        progress.intent = { ...intent, done };
      });
    for (let next = intent.done; next < intent.actions.length; next++) {
      const action = intent.actions[next];
      if (action.kind !== "ddl") {
        await mark(next + 1, (session) => perform(dialect, session, action));
        continue;
      }
      // A trace is to be trusted only while its statement is the one in doubt.
      const { trace } = action;
      if (trace && ledger.stored.progress.intent?.done !== next) await mark(next);
      await ledger.lend("write", async (lent) => {
        const session = lent as SqlSession;
        if (!trace || !(await hasRun(dialect, session, trace))) await perform(dialect, session, action);
      });
      if (trace) await mark(next + 1);
    }
  }
}

export function located(dialect: Dialect, target: Target): Target {
  return { ...target, ...dialect.locate?.(target) };
}

function conclude({ kind, entry }: Intent, progress: Progress, entries: Entry[]): void {
  entries.push(entry);
  progress.intent = undefined;
  if (kind !== "alter") delete progress.pending[entry.state.id];
}
