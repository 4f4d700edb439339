import type { TableName, Target, TargetColumn } from "../../model/table.ts";
import type { LogicalType } from "../../model/types.ts";
import { type Action, ddl } from "./actions.ts";
import type { Dialect, ExistingColumn } from "./dialect.ts";
import { JOURNAL_COLUMNS, type SetAside } from "./layout.ts";
import { derivedName, fold } from "./names.ts";
import type { NewTable } from "./statements.ts";
import { castsSafely } from "./widening.ts";

interface Definition extends TargetColumn {
  key: boolean;
  storedAs: string;
  /** With a leading space. */
  fallback: string;
}

/** Plans the making of tables, and changes to their columns. */
export class Ddl {
  constructor(private readonly dialect: Dialect) {}

  createShadow(table: TableName, target: Target): Action[] {
    return this.create("shadow", table, this.definitions(target), this.keyOf(target));
  }

  createJournal(table: TableName, target: Target): Action[] {
    const own = JOURNAL_COLUMNS.map((column) => this.define(column));
    const columns = [...own, ...this.definitions({ ...target, metadata: {} })];
    return this.create("journal", table, columns, this.keyOf({ columns: JOURNAL_COLUMNS, key: [0] }));
  }

  drop(table: TableName): Action[] {
    return ddl(`drop table if exists ${this.dialect.quoteTable(table)}`);
  }

  rename(table: TableName, to: TableName): Action[] {
    const { renameTable, quoteTable, quoteName } = this.dialect;
    return ddl(renameTable(quoteTable(table), quoteTable(to), quoteName(to.name)), { table, exists: false });
  }

  addKey(table: TableName, target: Target): Action[] {
    const { addKey, quoteTable } = this.dialect;
    if (!addKey || target.key.length === 0) return [];
    return ddl(addKey(quoteTable(table), this.keyOf(target)), { table, keyed: true, exists: true });
  }

  dropKey(table: TableName, existing: ExistingColumn[]): Action[] {
    const { dropKey, quoteTable, quoteName } = this.dialect;
    const index = existing.find(({ keyIndex }) => keyIndex)?.keyIndex;
    if (!dropKey || !index) return [];
    return [
      ...ddl(dropKey(quoteTable(table), quoteName(index)), { table, keyed: true, exists: false }),
      ...existing.flatMap((column) => (column.keyIndex ? this.allowNull(table, column.name, column) : [])),
    ];
  }

  /** Turns the columns of `from` into those of `to`. Those in `forget` are not kept aside, nor stay so. */
  alter(
    from: Target,
    to: Target,
    existing: ExistingColumn[],
    options: { forget: string[]; adopted: boolean; aside?: SetAside[] },
  ): { actions: Action[]; aside: SetAside[] } {
    const { dialect } = this;
    const { quoteName } = dialect;
    const table = dialect.quoteTable(to);
    const actions: Action[] = [];
    const taken = new Map(existing.map((column) => [fold(dialect, column.name), column]));
    const find = (name: string) => taken.get(fold(dialect, name));
    const alter = (action: string, column: string, exists: boolean) =>
      actions.push(...ddl(`alter table ${table} ${action}`, { table: placeOf(to), column, exists }));
    // The table's owner may have dropped one.
    const aside = (options.aside ?? []).filter(({ name }) => find(name)).map((column) => ({ ...column }));
    const rename = (old: string, name: string) => {
      for (const column of aside) if (find(column.name) === find(old)) column.name = name;
      alter(`rename column ${quoteName(old)} to ${quoteName(name)}`, name, true);
      taken.set(fold(dialect, name), find(old) as ExistingColumn);
      taken.delete(fold(dialect, old));
    };
    const wanted = this.definitions(to);
    const setAside = (stem: string) => {
      for (let number = 1; ; number++) {
        const name = derivedName(dialect, stem, number > 1 ? `__dropped_${number}` : "__dropped");
        if (find(name) || wanted.some((each) => fold(dialect, each.name) === fold(dialect, name))) continue;
        rename(stem, name);
        return name;
      }
    };

    const before = this.definitions(from).filter(({ name }) => find(name));
    const earlier = (column: Definition) => predecessor(from, to, before, column);

    // Whatever leaves its name goes first, so that names can be swapped or reused.
    const names = new Map<Definition, string>();
    for (const old of before) {
      const next = wanted.find((column) => earlier(column) === old);
      names.set(old, next?.name === old.name ? old.name : setAside(old.name));
    }
    for (const column of wanted) {
      const old = earlier(column);
      if (!old) {
        // One that was kept after a drop, or that the table's owner added, may have the name.
        const isOurs = aside.some(({ name }) => find(name) === find(column.name));
        if (find(column.name) && options.adopted && !isOurs) continue;
        if (find(column.name)) setAside(column.name);
        const fallback =
          dialect.addsConstantDefaults && column.type.kind === "timestamp" ? "" : column.fallback;
        alter(`add column ${quoteName(column.name)} ${column.storedAs}${fallback}`, column.name, true);
        taken.set(fold(dialect, column.name), { name: column.name, type: column.storedAs });
        continue;
      }
      if (names.get(old) !== column.name) rename(names.get(old) as string, column.name);
      const fits = options.adopted && dialect.fits(find(column.name) as ExistingColumn, column.type, column);
      if (old.storedAs === column.storedAs || fits) continue;
      const unquoted = { table: placeOf(to), column: column.name };
      const lossless = castsSafely(old.type, column.type);
      actions.push(
        ...dialect.retype({
          table,
          column: quoteName(column.name),
          type: column.storedAs,
          lossless,
          unquoted,
        }),
      );
    }
    for (const old of before.filter((each) => !wanted.some((column) => earlier(column) === each))) {
      const name = names.get(old) as string;
      const isMetadata = !from.columns.some(({ id }) => id === old.id);
      if (to.droppedColumns === "drop" || isMetadata || options.forget.includes(old.id)) {
        alter(`drop column ${quoteName(name)}`, name, false);
      } else {
        actions.push(...this.allowNull(to, name, find(name) as ExistingColumn));
        aside.push({ id: old.id, name });
      }
    }
    for (const { id, name } of aside) {
      if (options.forget.includes(id)) alter(`drop column ${quoteName(name)}`, name, false);
    }
    return { actions, aside: aside.filter(({ id }) => !options.forget.includes(id)) };
  }

  private allowNull(table: TableName, name: string, { required, type }: ExistingColumn): Action[] {
    const { allowNull, quoteTable, quoteName } = this.dialect;
    return allowNull && required ? ddl(allowNull(quoteTable(table), quoteName(name), type)) : [];
  }

  /** A table of the same name can only be left from an attempt that failed. */
  private create(role: NewTable["role"], table: TableName, definitions: Definition[], key: NewTable["key"]) {
    const { quoteName, quoteTable, createSchema, createTable } = this.dialect;
    const columns = definitions.map(
      ({ name, storedAs, fallback }) => `${quoteName(name)} ${storedAs}${fallback}`,
    );
    return [
      ...ddl(createSchema(quoteName(table.schema))),
      ...this.drop(table),
      ...ddl(createTable({ role, table: quoteTable(table), columns, key })),
    ];
  }

  private keyOf({ columns, key }: Pick<Target, "columns" | "key">): NewTable["key"] {
    return key.map((column) => ({
      name: this.dialect.quoteName(columns[column].name),
      type: columns[column].type,
    }));
  }

  private define(column: TargetColumn, key = false, fallback = ""): Definition {
    return { ...column, key, storedAs: this.dialect.store(column.type, { key }).name, fallback };
  }

  private definitions({ columns, key, metadata }: Target): Definition[] {
    return [
      ...columns.map((column, place) => this.define(column, key.includes(place))),
      ...(["insertedAt", "updatedAt", "deleted"] as const).flatMap((role) => {
        const name = metadata[role];
        if (name === undefined) return [];
        const type: LogicalType = { kind: role === "deleted" ? "boolean" : "timestamp" };
        const fallback = role === "deleted" ? " default false" : ` default (${this.dialect.now})`;
        return [this.define({ id: `\0${role}`, name, type }, false, fallback)];
      }),
    ];
  }
}

/** A table that was made anew at the source has other ids, and is known by its names. */
export function predecessor<Column extends TargetColumn>(
  from: Target,
  to: Target,
  among: Column[],
  column: TargetColumn,
): Column | undefined {
  const related = to.columns.some(({ id }) => from.columns.some((old) => old.id === id));
  return among.find((old) => (related ? old.id === column.id : old.name === column.name));
}

function placeOf({ schema, name }: TableName): TableName {
  return { schema, name };
}
