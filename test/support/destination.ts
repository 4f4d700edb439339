import { type Row, sorted } from "./rows.ts";
import type { Rowsift } from "./rowsift.ts";

/** A fresh database to replicate to. Each kind is one file in `destinations/`. */
export interface DestinationDriver {
  /** The config's `destination`: a URL, or a mapping with one. */
  endpoint: string | object;
  quoteName(name: string): string;
  /** Gives every value as text. */
  select(sql: string): Promise<{ columns: string[]; rows: Row[] }>;
  /** Changes the destination behind rowsift's back. */
  run(sql: string): Promise<void>;
  /** Every table, rowsift's own included. */
  tables(): Promise<{ schema: string; name: string }[]>;
  close(): Promise<void>;
}

export type DestinationKind = (context: {
  directory: string;
  rowsift: Rowsift;
}) => Promise<DestinationDriver>;

/** What tests ask of any destination. A table is `name` or `schema.name`, in any case. */
export class TestDestination {
  constructor(readonly driver: DestinationDriver) {}

  run(sql: string): Promise<void> {
    return this.driver.run(sql);
  }

  async query(sql: string): Promise<Row[]> {
    return (await this.driver.select(sql)).rows;
  }

  async has(table: string): Promise<boolean> {
    return (await this.find(table)) !== undefined;
  }

  /** Sorted. `columns` is a select list. */
  async rows(table: string, columns = "*"): Promise<Row[]> {
    return sorted(await this.query(`select ${columns} from ${await this.sqlName(table)}`));
  }

  async columns(table: string): Promise<string[]> {
    return (await this.driver.select(`select * from ${await this.sqlName(table)} where 1 = 0`)).columns;
  }

  /** Oldest first. */
  async journals(table: string): Promise<{ schema: string; name: string }[]> {
    const prefix = `${table}_journal_`.toLowerCase();
    const journals = (await this.driver.tables()).filter(({ name }) => name.toLowerCase().startsWith(prefix));
    return journals.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  }

  /** Every journalled change in order: its operation, then the table's columns. */
  async journal(table: string): Promise<Row[]> {
    const changes: Row[] = [];
    for (const journal of await this.journals(table)) {
      const { columns, rows } = await this.driver.select(`select * from ${this.quote(journal)}`);
      const names = columns.map((name) => name.toLowerCase());
      const [sequence, operation] = [names.indexOf("_rowsift_seq"), names.indexOf("_rowsift_op")];
      for (const row of rows.sort((a, b) => Number(a[sequence]) - Number(b[sequence]))) {
        changes.push([row[operation], ...row.filter((_, column) => !names[column].startsWith("_rowsift_"))]);
      }
    }
    return changes;
  }

  /** The first column of every journalled change. */
  async journalKeys(table: string): Promise<Row> {
    return (await this.journal(table)).map((change) => change[1]);
  }

  /** All that any table holds, as one text in which to look for leaks. */
  async everything(): Promise<string> {
    const contents = [];
    for (const table of await this.driver.tables()) {
      contents.push(await this.query(`select * from ${this.quote(table)}`));
    }
    return JSON.stringify(contents);
  }

  async sqlName(table: string): Promise<string> {
    const found = await this.find(table);
    if (!found) throw new Error(`The destination has no table ${table}.`);
    return this.quote(found);
  }

  private async find(table: string) {
    const wanted = table.toLowerCase();
    return (await this.driver.tables()).find(({ schema, name }) => {
      const isState = schema.toLowerCase() === "_rowsift";
      return `${schema}.${name}`.toLowerCase() === wanted || (name.toLowerCase() === wanted && !isState);
    });
  }

  private quote({ schema, name }: { schema: string; name: string }): string {
    return `${this.driver.quoteName(schema)}.${this.driver.quoteName(name)}`;
  }
}
