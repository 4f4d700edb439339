import fc from "fast-check";
import { expect, test } from "vitest";
import type { DestinationKind } from "./destination.ts";
import { type Scenario, scenario } from "./scenario.ts";
import type { SourceKind, TestSource } from "./source.ts";
import { largeText } from "./values.ts";

/**
 * Random histories against the real binary. Rows in the region `never` match no filter, and their
 * keys and bodies are recognisable, so that a leak shows wherever it lands.
 */
const FILTERS = ["region = 'eu'", "region in ('eu', 'uk')", "region = 'uk' or (region = 'us' and n < 5)"];
const PRIVATE_KEYS = 7_654_321_000_000;
const TABLES = ["items", "extras"];

const slot = fc.integer({ min: 1, max: 12 });
const region = fc.constantFrom("'eu'", "'eu'", "'uk'", "'us'", "null");
const write = fc.record({
  kind: fc.constantFrom("put", "put", "move", "move", "count", "body", "rekey", "delete", "hide", "reuse"),
  table: fc.constantFrom("items", "items", "extras"),
  id: slot,
  other: slot,
  region,
  large: fc.boolean(),
});
type Write = typeof write extends fc.Arbitrary<infer Value> ? Value : never;

const EVENTS = ["crash", "check"] as const;
const LIFE_EVENTS = ["add column", "add default", "drop column", "filter", "filter", "add table"] as const;
type Step = Write[] | (typeof EVENTS)[number] | (typeof LIFE_EVENTS)[number];

function historyOf(seed: number, steps: number, events: readonly Step[]): Step[] {
  const step = fc.oneof(
    { weight: 7, arbitrary: fc.array(write, { minLength: 1, maxLength: 6 }) },
    { weight: 1, arbitrary: fc.constantFrom(...events) },
  );
  return fc.sample(step, { seed, numRuns: steps, unbiased: true });
}

class Player {
  private where = FILTERS[0];
  private readonly tables = ["items"];
  private readonly addedColumns: string[] = [];
  private serial = 0;

  constructor(private readonly stage: Scenario<TestSource>) {}

  async play(step: Step): Promise<void> {
    const { source, rowsift } = this.stage;
    if (Array.isArray(step)) return source.transaction(step.flatMap((each) => this.statements(each)));
    switch (step) {
      case "check":
        return this.check();
      case "crash":
        await rowsift.kill();
        return rowsift.start();
      case "add column":
      case "add default":
        this.addedColumns.push(`c${++this.serial}`);
        return source.run(
          `alter table items add c${this.serial} int${step === "add default" ? " not null default 7" : ""}`,
        );
      case "drop column":
        if (this.addedColumns.length > 0)
          await source.run(`alter table items drop column ${this.addedColumns.shift()}`);
        return;
      case "filter":
        this.where = FILTERS[(FILTERS.indexOf(this.where) + 1) % FILTERS.length];
        return this.reload();
      case "add table":
        if (!this.tables.includes("extras")) this.tables.push("extras");
        return this.reload();
    }
  }

  async check(): Promise<void> {
    await this.stage.rowsift.caughtUp();
    for (const table of this.tables) {
      const columns = ["id", "region", "n", "body", ...(table === "items" ? this.addedColumns : [])].join(
        ", ",
      );
      await this.stage.expectEqual(table, { where: this.where, columns });
    }
  }

  private reload(): Promise<void> {
    const tables = Object.fromEntries(this.tables.map((table) => [table, { where: this.where }]));
    return this.stage.rowsift.reload({ tables });
  }

  private statements({ kind, table, id, other, region, large }: Write): string[] {
    const body = (label: string) => `'${(large ? largeText : String)(`${label}${++this.serial}`)}'`;
    const remove = (key: number) => `delete from ${table} where id = ${key}`;
    const put = (key: number, values: string) => [
      remove(key),
      `insert into ${table} (id, n, region, body) values (${key}, ${other}, ${values})`,
    ];
    const update = (set: string) =>
      `update ${table} set ${set} where id = ${id} and coalesce(region, '') <> 'never'`;
    const hidden = PRIVATE_KEYS + id;
    switch (kind) {
      case "put":
        return put(id, `${region}, ${body("open")}`);
      case "move":
        return [update(`region = ${region}`)];
      case "count":
        return [update(`n = ${other}`)];
      case "body":
        return [update(`body = ${other === 1 ? "null" : body("open")}`)];
      case "rekey":
        return id === other ? [update("n = 0")] : [remove(other), update(`id = ${other}`)];
      case "delete":
        return [remove(id)];
      case "hide":
        return [
          ...put(hidden, `'never', ${body("private")}`),
          `update ${table} set n = 0 where id = ${PRIVATE_KEYS + other}`,
        ];
      case "reuse":
        // A private row takes over a key that the copy may hold, or be about to re-read.
        return put(id, `'never', ${body("private")}`);
    }
  }
}

export interface HistoryOptions {
  source?: SourceKind;
  destination?: DestinationKind;
  /** Also alter the table, change the filter and add a table. */
  lifeCycle?: boolean;
  /** ROWSIFT_TEST_SEED replaces them. */
  seeds?: number[];
  steps?: number;
}

/** Declares one test for each seed. */
export function randomHistories(name: string, options: HistoryOptions = {}): void {
  const { source, destination, lifeCycle, steps = 200 } = options;
  const seeds = process.env.ROWSIFT_TEST_SEED?.split(",").map(Number) ?? options.seeds ?? [1, 2];

  test.each(seeds)(
    `${name}: the copy equals the filtered source and leaks nothing (seed %i)`,
    async (seed) => {
      const stage = await scenario({ source, destination, tables: { items: { where: FILTERS[0] } } });
      for (const table of TABLES) {
        const columns = `id bigint primary key, region varchar(10), n int, body ${stage.source.largeText}`;
        await stage.source.run(`create table ${table} (${columns})`);
      }
      await stage.source.prepareTables?.();
      const player = new Player(stage);
      for (const step of historyOf(-seed, 20, [[]]).filter(({ length }) => length > 0))
        await player.play(step);

      await stage.rowsift.start();
      for (const step of historyOf(seed, steps, lifeCycle ? [...EVENTS, ...LIFE_EVENTS] : EVENTS)) {
        await player.play(step);
      }
      await player.check();

      const everything = (await stage.destination.everything()) + stage.rowsift.output;
      expect(everything).toMatch(/open\d/);
      expect(everything.match(/private\d+|7654321000\d{3}/g)).toBeNull();
    },
  );
}
