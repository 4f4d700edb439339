import { Wakeup } from "../../src/model/wakeup.ts";
import { type Alteration, type Filter, type Name, type Statement, TABLES } from "./history.ts";

/** By column id. A column that is absent is NULL. */
export type Cells = Readonly<Record<string, string | null | undefined>>;

export interface Row {
  cells: Cells;
  page: number;
  /** The transaction that wrote it. */
  written: number;
}

export interface Definition {
  columns: { id: string; name: string }[];
  /** Rises with every alteration. */
  version: number;
  /** Changes when a copy cannot be kept right from the log. */
  lineage: number;
  origin: number;
  /** Whether the log carries its changes. */
  enlisted: boolean;
}

export type Tables = Partial<Record<Name, { definition: Definition; rows: Row[] }>>;

/** A truncation has neither row. */
export interface Change {
  /** Unique. It travels as the commit time, by which the journal's rows are traced back. */
  id: number;
  table: Name;
  old?: Cells;
  now?: Cells;
  /** Large columns that an update left alone. */
  untouched: string[];
}

export interface Transaction {
  changes: Change[];
  /** The whole database afterwards. */
  tables: Tables;
  visibleAt: number;
}

export const isKeyed = (table: Name) => table !== "notes";
export const idOf = (table: Name) => `public.${table}`;
export const nameOf = (id: string) => id.slice("public.".length) as Name;

export function matches(filter: Filter | undefined, cells: Cells): boolean {
  return !filter || filter.columns.some((column) => filter.values.includes(cells[column] as string));
}

/** Reads back the one shape of filter that histories use. */
export function filterOf(sql: string | undefined): Filter | undefined {
  if (sql === undefined) return undefined;
  const values = [...sql.matchAll(/'(\w)'/g)].map(([, value]) => value);
  return { columns: ["region", "kind"].filter((column) => sql.includes(column)), values };
}

/** The source's server. It remembers every state that it has been in: a position is an index into `log`. */
export class Database {
  readonly log: Transaction[] = [{ changes: [], tables: {}, visibleAt: 0 }];
  /** Every row that a table has ever had, if only inside a transaction. */
  readonly versions: Record<Name, Cells[]> = { orders: [], items: [], notes: [] };
  readonly grown = new Wakeup();
  /** How far the log has been discarded. Absent while nobody has a hold on it. */
  slot?: number;
  readonly lockedUntil = new Map<Name, number>();

  private serial = 0;

  constructor() {
    for (const table of TABLES) this.alter(table, "createTable");
  }

  get end(): number {
    return this.log.length - 1;
  }

  /** The last transaction that a read sees. */
  get visible(): number {
    return this.log.findLastIndex(({ visibleAt }) => visibleAt <= Date.now());
  }

  get latest(): Tables {
    return this.log[this.end].tables;
  }

  commit(statements: Statement[], hidden = 0): void {
    const tables = { ...this.latest };
    const changes: Change[] = [];
    for (const statement of statements) {
      const name =
        "put" in statement ? statement.put : "delete" in statement ? statement.delete : statement.truncate;
      const table = tables[name];
      if (!table) continue;
      const find = (key?: number) => table.rows.find(({ cells }) => cells.id === String(key));
      const old = "key" in statement ? find(statement.key) : undefined;
      // Rows without a key may be twins.
      const twin = old && "put" in statement && !isKeyed(name) && statement.newKey !== undefined;
      if ("delete" in statement && !old) continue;
      const rows = "truncate" in statement ? [] : table.rows.filter((row) => twin || row !== old);
      // The id before it is for the old image.
      this.serial += 2;
      const change: Change = { id: this.serial, table: name, old: old?.cells, untouched: [] };
      if (twin) {
        Object.assign(change, { old: undefined, now: old.cells });
        rows.push({ ...old });
      } else if ("put" in statement) {
        const { key, newKey = key, page, region, kind, doc } = statement;
        const cells: Record<string, string> = { id: String(find(newKey) ? key : newKey), region };
        for (const { id } of table.definition.columns) cells[id] ??= `${id}-${change.id}`;
        cells.kind = kind ?? old?.cells.kind ?? region;
        if (old && !doc) cells.doc = old.cells.doc as string;
        if (old) change.untouched = [...(kind ? [] : ["kind"]), ...(doc ? [] : ["doc"])];
        change.now = cells;
        this.versions[name].push(cells);
        rows.push({ cells, page, written: this.log.length });
      }
      tables[name] = { ...table, rows };
      if (table.definition.enlisted) changes.push(change);
    }
    this.push(changes, tables, hidden);
  }

  alter(name: Name, how: Alteration | "enlist" | "dismiss"): void {
    const table = this.latest[name];
    const version = ++this.serial;
    const replace = (next: Tables[Name]) => {
      // DDL waits for the writers before it.
      for (const transaction of this.log) transaction.visibleAt = 0;
      this.push([], { ...this.latest, [name]: next }, 0);
    };
    if (!table) {
      if (how !== "createTable") return;
      const columns = ["id", "region", "kind", "doc", "secret", "spare"].map((id) => ({ id, name: id }));
      const definition = { columns, version, lineage: version, origin: version, enlisted: false };
      replace({ definition, rows: [] });
      return;
    }
    const { columns, enlisted } = table.definition;
    const define = (changes: Partial<Definition>, rows = table.rows) =>
      replace({ definition: { ...table.definition, version, ...changes }, rows });
    const [fixed, spare] = [columns.slice(0, 5), columns.slice(5)];
    const fresh = `extra${version}`;
    if (how === "dropTable") replace(undefined);
    else if (how === "add") define({ columns: [...columns, { id: fresh, name: fresh }] });
    else if (how === "drop") define({ columns: [...fixed, ...spare.slice(1)] });
    else if (how === "rename")
      define({ columns: [...fixed, ...spare.map(({ id }) => ({ id, name: `${id}_${version}` }))] });
    else if (how === "rewrite") {
      const rewritten = (row: Row) => ({ ...row, cells: { ...row.cells, doc: `${row.cells.doc}!` } });
      const rows = table.rows.map(rewritten);
      this.versions[name].push(...rows.map(({ cells }) => cells));
      define({ lineage: version }, rows);
    } else if (how === (enlisted ? "dismiss" : "enlist")) define({ lineage: version, enlisted: !enlisted });
  }

  private push(changes: Change[], tables: Tables, hidden: number): void {
    const visibleAt = Math.max(this.log[this.end].visibleAt, Date.now() + hidden);
    this.log.push({ changes, tables, visibleAt });
    this.grown.notify();
  }
}
