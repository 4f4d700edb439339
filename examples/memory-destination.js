import { batchOf, Op, RowsiftError, rowAt } from "rowsift";

/**
 * Keeps tables in this process's memory. A row is an object of text values by column id.
 * @implements {import("rowsift").Destination}
 */
export class MemoryDestination {
  identifiers = "preserve";
  #checkpoint;
  #states = new Map();
  /** By table: `rows` for readers, a `shadow` while it loads, and the `journal` of unmerged changes. */
  #tables = new Map();

  /** What a reader sees, by column name. */
  rows(id) {
    const { target, rows } = this.#tables.get(id);
    const named = (row) => Object.fromEntries(target.columns.map(({ id, name }) => [name, row[id] ?? null]));
    return [...rows.values()].map(named);
  }

  store(type) {
    return { type, name: type.kind };
  }

  async readState() {
    return this.#checkpoint && { epoch: 1, checkpoint: this.#checkpoint, tables: [...this.#states.values()] };
  }

  async inspect(targets) {
    const refusal = (table) =>
      new RowsiftError({
        code: "NOT_SUPPORTED",
        scope: { table },
        cause: `${table} has no key, is an archive, or has metadata columns.`,
        remedy: "Give this destination plain tables with keys.",
      });
    const plain = ({ key, archive, metadata }) =>
      key.length > 0 && !archive && !Object.values(metadata).some(Boolean);
    return new Map(targets.filter((target) => !plain(target)).map(({ id }) => [id, refusal(id)]));
  }

  /** No other process can reach this memory, so there is nobody to fence. */
  async claim(fresh) {
    this.#checkpoint ??= fresh;
    for (const table of this.#tables.values()) {
      table.journal = table.journal.filter(({ sequence }) => sequence <= this.#checkpoint.sequence);
    }
    return this.readState();
  }

  async reshape(steps) {
    for (const { kind, state } of steps) {
      const table = this.#tables.get(state.id) ?? { rows: new Map() };
      if (kind === "load") Object.assign(table, { shadow: new Map(), journal: [] });
      if (kind === "publish")
        Object.assign(table, { rows: apply(table.journal, table.shadow), shadow: undefined, journal: [] });
      if (kind === "alter") {
        const dropped = table.target.columns.filter(
          (old) => !state.target.columns.some(({ id }) => id === old.id),
        );
        for (const row of [...table.rows.values(), ...table.journal.map(({ row }) => row)]) {
          for (const { id } of dropped) delete row[id];
        }
      }
      this.#tables.set(state.id, Object.assign(table, { target: state.target }));
      this.#states.set(state.id, state);
    }
  }

  async append({ writes, checkpoint, tables }) {
    for (const { kind, table, batch, sequence } of writes) {
      const { target, shadow, journal } = this.#tables.get(table);
      for (let place = 0; place < batch.rows; place++) {
        const cells = rowAt(batch, place);
        const key = JSON.stringify(target.key.map((column) => cells[column]));
        // An undefined cell was not sent by the source, and keeps its stored value.
        const sent = target.columns
          .map(({ id }, column) => [id, cells[column]])
          .filter(([, cell]) => cell !== undefined);
        const row = Object.fromEntries(sent);
        if (kind === "loaded") shadow.set(key, row);
        else journal.push({ sequence: sequence + place, op: batch.ops[place], key, row });
      }
    }
    for (const state of tables) this.#states.set(state.id, state);
    this.#checkpoint = checkpoint;
    return checkpoint.position;
  }

  async merge() {
    let merged = false;
    for (const [id, table] of this.#tables) {
      if (table.shadow) continue;
      const cut = this.#states.get(id).stoppedAt ?? this.#checkpoint.mergeable;
      const due = table.journal.filter(({ sequence }) => sequence <= cut);
      apply(due, table.rows);
      table.journal = table.journal.slice(due.length);
      merged ||= due.length > 0;
    }
    return merged;
  }

  async *scan(id, columns) {
    const { target, rows, shadow, journal } = this.#tables.get(id);
    const delivered = [...apply(journal, new Map(shadow ?? rows)).values()];
    yield batchOf(
      columns.length,
      delivered.map((row) => columns.map((column) => row[target.columns[column].id] ?? null)),
    );
  }

  async close() {}
}

function apply(changes, rows) {
  for (const { op, key, row } of changes) {
    if (op === Op.Truncate) rows.clear();
    else if (op === Op.Delete || op === Op.Leave) rows.delete(key);
    else rows.set(key, { ...rows.get(key), ...row });
  }
  return rows;
}
