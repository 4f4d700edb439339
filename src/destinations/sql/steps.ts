import type { TableStep } from "../../model/destination.ts";
import type { TableName, Target } from "../../model/table.ts";
import { findOccupant } from "./adoption.ts";
import { applyRows, flagDeleted, otherColumns } from "./apply.ts";
import { Ddl } from "./ddl.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import {
  activeJournal,
  JOURNAL_COLUMNS,
  journalFor,
  type Layout,
  SEQUENCE,
  shadowFor,
  UNKNOWN_COLUMNS,
} from "./layout.ts";
import { mergeWindow } from "./merge.ts";
import { FATE, Reduction } from "./reduction.ts";
import type { Progress } from "./state-store.ts";

/** Takes one table's steps. Each returns the layout that it leaves. */
export class Steps {
  private readonly ddl: Ddl;

  constructor(
    private readonly dialect: Dialect,
    private readonly session: SqlSession,
    private readonly progress: Progress,
  ) {
    this.ddl = new Ddl(dialect, session);
  }

  take(step: TableStep, layout: Layout): Promise<Layout> {
    if (step.kind === "load") return this.load(step, layout);
    return step.kind === "publish" ? this.publish(step, layout) : this.alter(step, layout);
  }

  private async load({ state, forget }: TableStep & { kind: "load" }, layout: Layout): Promise<Layout> {
    const { dialect, session, ddl } = this;
    const { target } = state;
    await findOccupant(dialect, session, target, layout);
    const journals = [...layout.journals];
    if (layout.shadow) {
      // A load that never finished leaves nothing that anyone has seen.
      await ddl.drop(layout.shadow.table);
      await ddl.drop(journals.pop() as TableName);
    }
    for (const journal of journals) {
      const columns = forget.flatMap((id) =>
        Object.hasOwn(journal.columns, id) ? [journal.columns[id]] : [],
      );
      if (columns.length === 0 || !(await session.describe(journal))) continue;
      const blanks = columns.map((name) => `${dialect.quoteName(name)} = null`);
      await session.run(`update ${dialect.quoteTable(journal)} set ${blanks.join()}`);
    }
    const shadow = { table: shadowFor(state), target, forget: [...(layout.shadow?.forget ?? []), ...forget] };
    await ddl.createTable(shadow.table, target);
    await ddl.createJournal(journalFor(state), target);
    return { ...layout, shadow, journals: [...journals, journalFor(state)] };
  }

  private async publish({ state, unread }: TableStep & { kind: "publish" }, layout: Layout): Promise<Layout> {
    const { dialect, session, ddl } = this;
    const { target } = state;
    const shadow = layout.shadow as NonNullable<Layout["shadow"]>;
    const base = this.progress.checkpoint.sequence;
    if (this.progress.pending[state.id] !== undefined) {
      const window = { target, table: shadow.table, journal: activeJournal(layout), after: 0, upTo: base };
      await mergeWindow(session, new Reduction(dialect, window), "shadow");
    }
    const occupant = await findOccupant(dialect, session, target, layout);
    if (occupant === "none" || occupant === "replace") {
      if (occupant === "replace") await ddl.drop(target);
      await ddl.rename(shadow.table, target.name);
      return { live: target, journals: layout.journals, base };
    }
    const adopted = occupant === "adopt" || layout.adopted === true;
    const old = occupant === "ours" ? (layout.live as Target) : { ...target, metadata: {} };
    if (old.metadata.deleted && !target.metadata.deleted) {
      await session.run(
        `delete from ${dialect.quoteTable(target)} where ${dialect.quoteName(old.metadata.deleted)}`,
      );
    }
    await ddl.alter(old, target, { forget: shadow.forget, adopted });
    await this.replaceRows(old, target, shadow, unread);
    await ddl.drop(shadow.table);
    return { live: target, adopted, journals: layout.journals, base };
  }

  /** In place, so that grants, views, indexes, and rows that are kept after their deletion all survive. */
  private async replaceRows(
    old: Target,
    target: Target,
    { table: shadowTable, forget }: NonNullable<Layout["shadow"]>,
    unread = false,
  ): Promise<void> {
    const { dialect, session } = this;
    const { quoteName } = dialect;
    const table = dialect.quoteTable(target);
    const shadow = dialect.quoteTable(shadowTable);
    const columns = target.columns.map(({ name }) => quoteName(name));
    const metadata = Object.values(target.metadata).filter((name) => name !== undefined);
    const { deleted } = target.metadata;
    const others = await otherColumns(dialect, session, target, target);
    const keyNames = (each: Target) => each.key.map((column) => each.columns[column].name).join();
    const keyIds = (each: Target) => each.key.map((column) => each.columns[column].id).join();
    const sameKeys =
      (keyIds(old) === keyIds(target) || keyNames(old) === keyNames(target)) &&
      !target.key.some((column) => forget.includes(target.columns[column].id));
    const keeps = sameKeys && (target.archive || deleted !== undefined);

    const blanks = target.columns
      .filter(({ id }) => forget.includes(id))
      .map(({ name }) => `${quoteName(name)} = null`);
    if (keeps && blanks.length > 0) await session.run(`update ${table} set ${blanks.join()}`);
    if (target.key.length === 0 || !sameKeys || (!keeps && others.length + metadata.length === 0)) {
      const all = [...columns, ...metadata.map(quoteName)].join();
      if (!(keeps && unread))
        await session.run(
          `delete from ${table}${keeps && deleted ? ` where not ${quoteName(deleted)}` : ""}`,
        );
      await session.run(`insert into ${table} (${all}) select ${all} from ${shadow}`);
      return;
    }
    const sameKey = target.key
      .map((column) => dialect.same(`t.${columns[column]}`, `s.${columns[column]}`))
      .join(" and ");
    const absent = `not exists (select 1 from ${shadow} s where ${sameKey})`;
    if (!target.archive) {
      await session.run(
        deleted ? flagDeleted(dialect, table, target, absent) : `delete from ${table} t where ${absent}`,
      );
    }
    const fate = deleted ? `case when ${quoteName(deleted)} then 'delete' else 'write' end` : "'write'";
    const rows = `select ${columns.join()}, ${fate} as ${quoteName(FATE)} from ${shadow}`;
    await applyRows(dialect, session, { table: target, target, rows, shadow: false, others });
  }

  /** Changes that wait for a merge move to the new journal, so that a merge reads only one. */
  private async alter({ state }: TableStep, layout: Layout): Promise<Layout> {
    const { dialect, session, ddl } = this;
    const { quoteName, quoteTable } = dialect;
    const old = layout.live as Target;
    const { target } = state;
    const journal = journalFor(state);
    await ddl.alter(old, target, { forget: [], adopted: layout.adopted === true });
    await ddl.createJournal(journal, target);
    if (this.progress.pending[state.id] !== undefined) {
      const after = Math.max(layout.base, this.progress.merged);
      const waiting = `from ${quoteTable(activeJournal(layout))} where ${quoteName(SEQUENCE)} > ${after}`;
      const places = old.columns.map(({ id }) => target.columns.findIndex((column) => column.id === id) + 1);
      const unknown = quoteName(UNKNOWN_COLUMNS);
      const cases = (
        await session.rows(`select distinct ${unknown} ${waiting} and ${unknown} is not null`)
      ).map(([list]) => {
        const moved = (list as string)
          .split(",")
          .map((place) => places[Number(place) - 1])
          .filter(Boolean);
        return `when '${list}' then ${moved.length > 0 ? `',${moved.join()},'` : "null"}`;
      });
      const values = new Map(JOURNAL_COLUMNS.map(({ name }) => [quoteName(name), quoteName(name)]));
      if (cases.length > 0) values.set(unknown, `case ${unknown} ${cases.join(" ")} end`);
      for (const [column, { name }] of old.columns.entries()) {
        if (places[column] > 0)
          values.set(quoteName(target.columns[places[column] - 1].name), quoteName(name));
      }
      await session.run(
        `insert into ${quoteTable(journal)} (${[...values.keys()].join()}) select ${[...values.values()].join()} ${waiting}`,
      );
      await session.run(`delete ${waiting}`);
    }
    return { ...layout, live: target, journals: [...layout.journals, journal] };
  }
}
