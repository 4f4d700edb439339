import type { TableName, Target } from "../../model/table.ts";
import { fold } from "./apply.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { JOURNAL_COLUMNS } from "./layout.ts";

interface Definition {
  id: string;
  name: string;
  type: string;
  /** With a leading space. */
  fallback: string;
}

/** Makes tables, and changes their columns. */
export class Ddl {
  constructor(
    private readonly dialect: Dialect,
    private readonly session: SqlSession,
  ) {}

  async createTable(table: TableName, target: Target): Promise<void> {
    await this.create(table, this.definitions(target));
  }

  async createJournal(table: TableName, target: Target): Promise<void> {
    const own = JOURNAL_COLUMNS.map(({ id, name, type }) => ({
      id,
      name,
      type: this.dialect.store(type, { key: false }).name,
      fallback: "",
    }));
    await this.create(table, [...own, ...this.definitions({ ...target, metadata: {} })]);
  }

  async drop(table: TableName): Promise<void> {
    await this.session.run(`drop table if exists ${this.dialect.quoteTable(table)}`);
  }

  async rename(table: TableName, name: string): Promise<void> {
    await this.session.run(
      `alter table ${this.dialect.quoteTable(table)} rename to ${this.dialect.quoteName(name)}`,
    );
  }

  /** Turns the columns of `from` into those of `to`. Those in `forget` lose their values. */
  async alter(from: Target, to: Target, options: { forget: string[]; adopted: boolean }): Promise<void> {
    const { quoteName, quoteTable } = this.dialect;
    const table = quoteTable(to);
    const alter = (action: string) => this.session.run(`alter table ${table} ${action}`);
    const existing = (await this.session.describe(to)) ?? [];
    const taken = new Set(existing.map(({ name }) => fold(name)));
    const rename = async (old: string, name: string) => {
      await alter(`rename column ${quoteName(old)} to ${quoteName(name)}`);
      taken.delete(fold(old));
      taken.add(fold(name));
    };
    const free = (stem: string) => {
      let name = stem;
      for (
        let number = 2;
        taken.has(fold(name)) || wanted.some((each) => fold(each.name) === fold(name));
        number++
      ) {
        name = `${stem}_${number}`;
      }
      return name;
    };

    const before = this.definitions(from).filter(({ name }) => taken.has(fold(name)));
    const wanted = this.definitions(to);
    // A table that was made anew at the source has other ids, and is known by its names.
    const related = to.columns.some(({ id }) => from.columns.some((old) => old.id === id));
    const earlier = (column: Definition) =>
      before.find((old) => (related ? old.id === column.id : old.name === column.name));
    const gone = before.filter((old) => !wanted.some((column) => earlier(column) === old));

    // Whatever leaves its name goes first, so that names can be swapped or reused.
    const names = new Map<Definition, string>();
    for (const old of before) {
      const next = wanted.find((column) => earlier(column) === old);
      const name = next?.name === old.name ? old.name : free(`${old.name}__dropped`);
      if (name !== old.name) await rename(old.name, name);
      names.set(old, name);
    }
    for (const column of wanted) {
      const old = earlier(column);
      if (!old) {
        // One that was kept after a drop, or that the table's owner added, may have the name.
        if (taken.has(fold(column.name))) {
          if (options.adopted) continue;
          await rename(column.name, free(`${column.name}__dropped`));
        }
        await alter(`add column ${quoteName(column.name)} ${column.type}${column.fallback}`);
        taken.add(fold(column.name));
        continue;
      }
      if (names.get(old) !== column.name) await rename(names.get(old) as string, column.name);
      if (old.type !== column.type)
        await this.session.run(this.dialect.retype(table, quoteName(column.name), column.type));
    }
    for (const old of gone) {
      const isMetadata = !from.columns.some(({ id }) => id === old.id);
      if (to.droppedColumns === "drop" || isMetadata || options.forget.includes(old.id)) {
        await alter(`drop column ${quoteName(names.get(old) as string)}`);
      }
    }
  }

  private async create(table: TableName, definitions: Definition[]): Promise<void> {
    const { quoteName, quoteTable } = this.dialect;
    const columns = definitions.map(({ name, type, fallback }) => `${quoteName(name)} ${type}${fallback}`);
    await this.session.run(`create schema if not exists ${quoteName(table.schema)}`);
    await this.session.run(`create table ${quoteTable(table)} (${columns.join(", ")})`);
  }

  private definitions({ columns, key, metadata }: Target): Definition[] {
    const { store, now } = this.dialect;
    const time = { type: store({ kind: "timestamp" }, { key: false }).name, fallback: ` default (${now})` };
    const flag = { type: store({ kind: "boolean" }, { key: false }).name, fallback: " default false" };
    return [
      ...columns.map(({ id, name, type }, column) => ({
        id,
        name,
        type: store(type, { key: key.includes(column) }).name,
        fallback: "",
      })),
      ...(["insertedAt", "updatedAt", "deleted"] as const).flatMap((role) => {
        const name = metadata[role];
        return name === undefined ? [] : [{ id: `\0${role}`, name, ...(role === "deleted" ? flag : time) }];
      }),
    ];
  }
}
