import { Op } from "../../src/model/batch.ts";
import type { Commit, TableStep } from "../../src/model/destination.ts";
import type { Target } from "../../src/model/table.ts";
import { type Cells, type Database, filterOf, idOf, matches, nameOf } from "./database.ts";
import { type Config, type Filter, type Name, TABLES, type TableRules } from "./history.ts";
import type { World } from "./link.ts";
import { hashed } from "./rules.ts";
import { type Copy, cellsOf, type Warehouse } from "./warehouse.ts";

/** The key of a row that a test puts into the copy behind the pipeline's back. */
export const STRAY_KEY = "stray";

/** Which rows a copy has, and how each column's values are masked. */
interface View {
  filter?: Filter;
  masks: Record<string, string>;
  /** It may have more rows. */
  archive: boolean;
}

function masked(mask: string, cell: Cells[string]): Cells[string] {
  if (typeof cell !== "string" || mask === "") return cell ?? null;
  return mask === "redact" ? "***" : hashed(cell);
}

function maskOf({ secret, hashedKey }: TableRules, column: string): string {
  if (column === "id") return hashedKey ? "hash" : "";
  return column === "secret" && secret !== "clear" ? secret : "";
}

const listed = (rows: Cells[], columns: string[], mask: (id: string) => string = () => "") =>
  rows.map((cells) => columns.map((id) => masked(mask(id), cells[id])).join()).sort();

/** Holds the destination to the promises. It knows every state that the source has been in. */
export class Oracle {
  /** Every config so far. Those from `inForce` on may still let a row through. */
  private readonly configs: Config[] = [];
  private inForce = 0;
  private adopted = 0;
  /** For a table whose filter changed, the journal number from which it is a true copy again. */
  private readonly repairedAt = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly database: Database,
    private readonly warehouse: Warehouse,
  ) {}

  /** Returns the function to call once the pipeline says that this config has replaced the others. */
  configure(config: Config): () => void {
    const place = this.configs.push(config) - 1;
    return () => {
      this.adopted = Math.max(this.adopted, place);
    };
  }

  excuseDamage(): void {
    this.repairedAt.set(idOf("orders"), Infinity);
  }

  killed(): void {
    this.inForce = this.adopted = this.configs.length - 1;
  }

  /** No leak. Returns the function to call once these rows, the last under any replaced config, are stored. */
  sending({ writes }: Commit): () => void {
    for (const { table, batch } of writes) {
      const name = nameOf(table);
      const target = this.warehouse.copies.get(table)?.target as Target;
      if (batch.width !== target?.columns.length) this.world.violate("contract", `Rows do not fit ${table}.`);
      for (const [row, cells] of cellsOf(target, batch).entries()) {
        if (batch.ops[row] === Op.Truncate || cells.id === STRAY_KEY) continue;
        const removes = batch.ops[row] === Op.Delete || batch.ops[row] === Op.Leave;
        const known = Object.keys(cells).filter((id) => typeof cells[id] === "string");
        const lets = (rules?: TableRules) =>
          rules &&
          this.database.versions[name].some(
            (version) =>
              matches(rules.filter, version) &&
              known.every((id) => {
                const mask = maskOf(rules, id);
                return mask !== "exclude" && masked(mask, version[id]) === cells[id];
              }),
          );
        if (!this.configs.slice(removes ? 0 : this.inForce).some((config) => lets(config[name])))
          this.world.violate("no leak", `No rule lets out ${JSON.stringify(cells)} of ${table}.`);
      }
    }
    const { adopted } = this;
    return () => {
      this.inForce = Math.max(this.inForce, adopted);
    };
  }

  /** Each change once: none twice, and none missing of those that the checkpoint has passed. */
  appending({ checkpoint, tables, writes }: Commit, append: () => void): void {
    const { warehouse, world } = this;
    const from = warehouse.checkpoint?.position;
    for (const { id, repairing, rules } of tables) {
      const old = warehouse.copies.get(id)?.state;
      if (repairing || old?.repairing || old?.rules?.filter !== rules?.filter)
        this.repairedAt.set(id, repairing ? Infinity : checkpoint.sequence);
    }
    append();
    world.trace?.(
      `  ${JSON.stringify([checkpoint, tables], "position sequence mergeable id phase repairing stoppedAt load cursor progress".split(" "))}`,
    );
    for (const [id, { journal, state }] of warehouse.copies) {
      const changes = new Set<number>();
      for (const [place, { sequence, change }] of journal.entries()) {
        if (changes.has(change) || sequence <= journal[place - 1]?.sequence)
          world.violate("exactly once", `Change ${change} is in the journal of ${id} twice.`);
        if (change > 0) changes.add(change);
      }
      for (const write of world.trace ? writes : []) {
        if (write.table !== id) continue;
        const rows = cellsOf(state.target as Target, write.batch);
        world.trace?.(
          `  ${write.kind} ${id} ${rows.map((cells, row) => `${write.batch.ops[row]}:${Object.values(cells)}`).join(" ")}`,
        );
      }
      if (!from || state.phase !== "streaming" || tables.some((each) => each.id === id)) continue;
      const filter = filterOf(state.rules?.filter);
      for (const transaction of this.database.log.slice(Number(from) + 1, Number(checkpoint.position) + 1)) {
        for (const { id: change, table, now, untouched } of transaction.changes) {
          // A row that had to be read again stands for its change.
          if (idOf(table) !== id || !now || !matches(filter, now) || untouched.length > 0) continue;
          if (!changes.has(change)) world.violate("exactly once", `Change ${change} of ${id} is lost.`);
        }
      }
    }
  }

  reshaping({ kind, state }: TableStep): void {
    const copy = this.warehouse.copies.get(state.id);
    if (kind !== "load" && (kind === "publish") !== (copy?.shadow !== undefined))
      this.world.violate("contract", `${state.id} is in no state to ${kind}.`);
    if (kind === "load") this.repairedAt.delete(state.id);
  }

  acknowledged(position: number): void {
    if (!(position <= Number(this.warehouse.checkpoint?.position)))
      this.world.violate("exactly once", `Position ${position} was acknowledged before it was stored.`);
  }

  /** Whole transactions: together, the streaming tables show the source as it once was, no earlier than `since`. */
  expectWhole(since = 0): void {
    const { warehouse, database } = this;
    const copies = [...warehouse.copies.values()].filter(
      ({ state }) =>
        state.phase === "streaming" &&
        !state.repairing &&
        (this.repairedAt.get(state.id) ?? 0) <= warehouse.merged,
    );
    const shows = ({ state, rows }: Copy, position: number) =>
      !this.difference(nameOf(state.id), rows, position, {
        filter: filterOf(state.rules?.filter),
        masks: state.rules?.masks ?? {},
        archive: state.target?.archive === true,
      });
    for (let position = database.end; position >= since; position--) {
      if (copies.every((copy) => shows(copy, position))) return;
    }
    const seen = copies.map(({ state, rows }) => `${state.id}: ${JSON.stringify(rows)}`);
    this.world.violate("whole transactions", `From position ${since} on, the source never had ${seen}`);
  }

  /** Equal: says how the copy differs from what the config calls for, if it does. */
  inequality(config: Config): string | undefined {
    for (const name of TABLES) {
      const [rules, copy] = [config[name], this.warehouse.copies.get(idOf(name))];
      const columns = this.database.latest[name]?.definition.columns;
      if (!rules || !columns) continue;
      // The rules fail closed on a table that was made anew with other columns.
      const remade = copy?.state.table?.origin !== String(this.database.latest[name]?.definition.origin);
      if (remade && copy?.state.error?.code === "HELD_COLUMN_RENAMED") continue;
      if (copy?.state.phase !== "streaming")
        return `${name} is ${copy?.state.phase}: ${copy?.state.error?.cause}`;
      const kept = columns.filter(({ id }) => maskOf(rules, id) !== "exclude");
      const [wanted, found] = [kept, copy.target?.columns ?? []].map((list) =>
        list.map(({ name }) => name).join(),
      );
      if (wanted !== found) return `${name} has the columns ${found}, not ${wanted}.`;
      const masks = Object.fromEntries(kept.map(({ id }) => [id, maskOf(rules, id)]));
      const difference = this.difference(name, copy.rows, this.database.end, {
        filter: rules.filter,
        masks,
        archive: rules.deletes === "ignored",
      });
      if (difference) return difference;
    }
    return undefined;
  }

  private difference(name: Name, rows: Cells[], position: number, { filter, masks, archive }: View) {
    const table = this.database.log[position].tables[name];
    if (!table) return `${name} does not exist.`;
    const wanted = table.rows.map(({ cells }) => cells).filter((cells) => matches(filter, cells));
    // A column is added and dropped outside the merges.
    const columns = table.definition.columns.map(({ id }) => id).filter((id) => id in masks);
    const [expected, found] = [listed(wanted, columns, (id) => masks[id]), listed(rows, columns)];
    const fits = archive ? expected.every((row) => found.includes(row)) : expected.join() === found.join();
    return fits ? undefined : `${name} has [${found.join(" | ")}], not [${expected.join(" | ")}].`;
  }
}
