import { quoteName, quoteTable } from "../../drivers/sqlserver/quote.ts";
import type { Row, Statement, Value } from "../../drivers/sqlserver/session.ts";
import { type Batch, type Cell, Op, spreadColumns } from "../../model/batch.ts";
import { BatchBuilder } from "../../model/batch-builder.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { Selection, Table } from "../../model/table.ts";
import { factsOf } from "./definition.ts";
import { type Codec, codecOf } from "./types.ts";

/** Half of a surrogate pair: nvarchar can hold one, and UTF-8 cannot. */
const LONE_SURROGATE = /\p{Surrogate}/u;

/** One column, as statements name it and as its values are read. */
export class Field {
  readonly name: string;
  readonly collation: string | null;
  private readonly codec: Codec;

  constructor(
    private readonly table: Table,
    readonly position: number,
    facts = factsOf(table),
  ) {
    const declared = facts.columns[position];
    const codec = codecOf(declared);
    if (!codec || declared.obstacle) {
      throw this.refusal("COLUMN_UNSUPPORTED", `${declared.obstacle}`, "Exclude the column.");
    }
    this.name = quoteName(table.columns[position].name);
    this.collation = declared.collation;
    this.codec = codec;
  }

  select(alias: string): string {
    return this.codec.select(`${alias}.${this.name}`);
  }

  /** Adds a canonical value to a statement's parameters, and returns the SQL that stands for it. */
  bind(value: Cell, parameters: NonNullable<Statement["parameters"]>): string {
    const index = parameters.push(typeof value === "string" ? this.codec.bind(value) : null) - 1;
    return this.codec.cast(`@p${index}`);
  }

  canonical(value: Value): string | null {
    if (value === null) return null;
    const text = this.codec.canonical(value);
    if (this.collation !== null && LONE_SURROGATE.test(text)) {
      const cause = "holds half of a UTF-16 surrogate pair, which is no Unicode text";
      throw this.refusal("VALUE_UNREADABLE", cause, "Correct the value or exclude the column, then resync.");
    }
    return text;
  }

  private refusal(code: string, cause: string, remedy: string): RowsiftError {
    const { id, columns } = this.table;
    const subject = `The column ${columns[this.position].name} of ${id}`;
    return new RowsiftError({ code, scope: { table: id }, cause: `${subject} ${cause}.`, remedy });
  }
}

export function fieldsOf(table: Table, positions: number[]): Field[] {
  const facts = factsOf(table);
  return positions.map((position) => new Field(table, position, facts));
}

export function selectList(fields: Field[], alias: string): string {
  return fields.map((field) => field.select(alias)).join(", ");
}

export function nameList(fields: Field[], alias: string): string {
  return fields.map(({ name }) => `${alias}.${name}`).join(", ");
}

export function sameKey(fields: Field[], one: string, other: string): string {
  return fields.map(({ name }) => `${one}.${name} = ${other}.${name}`).join(" AND ");
}

/** A selection's columns in the order in which statements return them: the primary key first. */
export class Layout {
  readonly table: Table;
  readonly key: Field[];
  readonly fields: Field[];

  constructor(readonly selection: Selection) {
    const { table, columns } = selection;
    const key = table.key.map((name) => table.columns.findIndex((column) => column.name === name));
    this.table = table;
    this.fields = fieldsOf(table, [...new Set([...key, ...columns])]);
    this.key = this.fields.slice(0, key.length);
  }

  /** The matching rows, as a table named `m`. The filter sees the table's columns and no others. */
  matching(): string {
    const { filter } = this.selection;
    const where = filter ? ` WHERE (${filter.sql})` : "";
    return `(SELECT ${this.fields.map(({ name }) => name).join(", ")} FROM ${quoteTable(this.table)}${where}) AS m`;
  }

  /** The canonical primary key of a row that starts with it. */
  keyOf(row: Row): Cell[] {
    return this.key.map((field, index) => field.canonical(row[index].value));
  }

  /** Adds the row whose first `known` fields start at `row[from]`. The others are unknown. */
  add(builder: BatchBuilder, op: Op, row: Row, from: number, known: number): void {
    builder.addRow(op);
    for (let index = 0; index < this.fields.length; index++) {
      builder.add(index < known ? this.fields[index].canonical(row[from + index].value) : undefined);
    }
  }

  /** Gives rows of these fields all the table's columns, in its order. */
  finish(builder: BatchBuilder): Batch {
    const places = this.fields.map(({ position }) => position);
    return spreadColumns(builder.finish(), places, this.table.columns.length);
  }

  inserts(rows: Row[]): Batch {
    const builder = new BatchBuilder(this.fields.length, rows.length);
    for (const row of rows) this.add(builder, Op.Insert, row, 0, this.fields.length);
    return this.finish(builder);
  }
}
