import { Pipeline } from "../../src/engine/pipeline.ts";
import type { Settings } from "../../src/engine/settings.ts";
import { RowsiftError } from "../../src/model/errors.ts";
import { Clock, settle } from "./clock.ts";
import { Database, idOf } from "./database.ts";
import { MemoryDestination } from "./destination.ts";
import { type Action, type Config, type History, type Setup, TABLES } from "./history.ts";
import { Link, type Neglect, type Side, type Violation, type World } from "./link.ts";
import { Oracle, STRAY_KEY } from "./oracle.ts";
import { Random } from "./random.ts";
import { rulesOf } from "./rules.ts";
import { MemorySource } from "./source.ts";
import { Warehouse } from "./warehouse.ts";

export interface Options {
  /** The engine to run, if not the real one. */
  engine?: typeof Pipeline;
  neglect?: Neglect;
  trace?(line: string): void;
}

/** In virtual time, and longer than a table that has failed often waits for its next try. */
const PATIENCE_MILLISECONDS = 2 * 3_600_000;
const PATIENCE_TICKS = 20_000;
/** A command may meet these: the process was stopped or never connected, or a table was dropped, removed or locked. */
const EXPECTED = [
  "STOPPED",
  "CONNECTION_LOST",
  "CONFIG_INVALID",
  "UNKNOWN_TABLE",
  "TABLE_UNKNOWN",
  "TABLE_BUSY",
];
const ROW_VALUE = /\b(doc|secret|spare|notes)-\d/;

/** Plays a history. Returns the first broken promise. The same history always has the same result. */
export async function simulate(history: History, options: Options = {}): Promise<Violation | undefined> {
  const clock = new Clock();
  const uninstall = clock.install();
  try {
    return await new Simulation(clock, history.setup, options).play(history);
  } finally {
    uninstall();
  }
}

class Simulation implements World {
  readonly random = new Random(0);
  readonly cuts = new Set<Side>();
  readonly refusals = { source: new Map<string, number>(), destination: new Map<string, number>() };
  readonly neglect?: Neglect;
  readonly trace?: (line: string) => void;
  ticks = 0;
  private violation?: Violation;
  private readonly database = new Database();
  private readonly warehouse = new Warehouse();
  private readonly oracle = new Oracle(this, this.database, this.warehouse);

  private config: Config;
  private process?: { pipeline: Pipeline; killed: boolean; commands: number };

  constructor(
    readonly clock: Clock,
    readonly setup: Setup,
    private readonly options: Options,
  ) {
    this.neglect = options.neglect;
    this.trace = options.trace;
    this.config = setup.config;
    this.oracle.configure(this.config);
  }

  violate(promise: Violation["promise"], detail: string): void {
    this.violation ??= { promise, detail };
  }

  async play({ steps }: History): Promise<Violation | undefined> {
    await settle();
    for (const step of steps) {
      this.trace?.(`== ${JSON.stringify(step)} at ${this.database.end}`);
      this.random.state = step.seed;
      this.act(step);
      await settle();
      const end = this.ticks + step.ticks;
      await this.runUntil("progress", () => this.ticks >= end);
    }
    await this.finish();
    this.kill();
    return this.violation;
  }

  /** With the trouble over, the copy must come right unasked, and verify must see it as it is. */
  private async finish(): Promise<void> {
    const { oracle, database } = this;
    this.trace?.("== calm");
    this.cuts.clear();
    for (const refusals of Object.values(this.refusals)) refusals.clear();
    for (const table of TABLES) database.alter(table, "createTable");
    const equal = () => !oracle.inequality(this.config);
    const idle = () => this.process?.commands === 0;
    await this.runUntil(
      "equal",
      () => idle() && equal(),
      () => oracle.inequality(this.config),
    );
    this.act({ do: "catchUp" });
    await this.runUntil("progress", idle);
    await this.runUntil("equal", equal, () => oracle.inequality(this.config));

    const forgotten = () =>
      TABLES.find((name) => !this.config[name] && database.latest[name]?.definition.enlisted);
    await this.runUntil(
      "no harm",
      () => !forgotten(),
      () => `The source still logs ${forgotten()}.`,
    );

    const copy = this.warehouse.copies.get(idOf("orders"));
    if (
      !this.setup.damage ||
      copy?.state.phase !== "streaming" ||
      copy.state.target?.archive ||
      this.violation
    )
      return;
    const [first, second, ...rest] = copy.rows;
    const damage = { missing: second ? 1 : 0, extra: 1, different: first ? 1 : 0 };
    copy.rows = [...(first ? [{ ...first, doc: "damaged" }] : []), { id: STRAY_KEY }, ...rest];
    oracle.excuseDamage();
    this.command(async (pipeline) => {
      const [{ missing, extra, different, repaired }] = (await pipeline.verify(["orders"], { repair: true }))
        .tables;
      const found = JSON.stringify({ missing, extra, different });
      if (found !== JSON.stringify(damage) || !repaired || !equal())
        this.violate("verify", `Of ${JSON.stringify(damage)} it found ${found}; repaired: ${repaired}.`);
    });
    await this.runUntil("progress", idle);
  }

  private act(action: Action): unknown {
    const { database, oracle } = this;
    switch (action.do) {
      case "commit":
        return database.commit(action.statements, action.hidden);
      case "alter":
        return database.alter(action.table, action.how);
      case "lock":
        return database.lockedUntil.set(action.table, Date.now() + this.random.pick([50, 500, 2000]));
      case "refuse":
        return this.refusals.source.set(idOf(action.table), action.after);
      case "reject":
        return this.refusals.destination.set(idOf(action.table), action.after);
      case "cut":
        return this.cuts.add(action.side);
      case "kill":
        return this.kill();
      case "loseLog":
        database.slot = undefined;
        return this.kill();
      case "stop":
        return this.command((pipeline) => pipeline.stop());
      case "resync":
        return this.command((pipeline) => pipeline.resync([action.table]));
      case "configure": {
        this.config = { ...this.config, [action.table]: action.rules };
        const adopted = oracle.configure(this.config);
        if (!this.process) return oracle.killed();
        // A config that is refused, as it names a dropped table, is still the one for the next start.
        return this.command(
          (pipeline) => pipeline.reload(this.settings()).then(adopted),
          () => this.kill(),
        );
      }
      case "catchUp": {
        const since = database.end;
        return this.command((pipeline) => pipeline.catchUp().then(() => oracle.expectWhole(since)));
      }
      case "verify":
        return this.command(async (pipeline) => {
          const { tables } = await pipeline.verify([], { repair: this.random.chance(0.5) });
          const wrong = tables.find(
            (table) => (!table.equal && !table.error) || table.repaired !== undefined,
          );
          if (wrong) this.violate("verify", `A false alarm: ${JSON.stringify(wrong)}`);
        });
    }
  }

  private command(work: (pipeline: Pipeline) => Promise<void>, refused?: () => void): void {
    const process = this.process ?? this.start();
    process.commands++;
    work(process.pipeline)
      .catch((error) => {
        this.expected(error);
        if (!process.killed) refused?.();
      })
      .finally(() => process.commands--);
  }

  private expected(error: unknown): void {
    if (error instanceof RowsiftError && EXPECTED.includes(error.code)) return;
    this.violate("progress", `The pipeline gave up: ${(error as Error).stack}`);
  }

  private async runUntil(
    promise: Violation["promise"],
    reached: () => boolean,
    difference?: () => string | undefined,
  ) {
    const [lastTime, lastTick] = [Date.now() + PATIENCE_MILLISECONDS, this.ticks + PATIENCE_TICKS];
    for (let checked = -1; !this.violation; ) {
      if (checked !== this.ticks && reached()) return;
      checked = this.ticks;
      if (!this.process) this.start();
      if ((await this.clock.advance()) && Date.now() < lastTime && this.ticks < lastTick) continue;
      if (!this.process) continue;
      const found = difference?.();
      this.violate(
        found ? promise : "progress",
        found ?? "A command never ends, or the pipeline stands still.",
      );
    }
  }

  private start() {
    const { database, warehouse, oracle } = this;
    const life = { killed: false, commands: 0 };
    const say = (fields: object, message: string) => {
      const line = `${message} ${JSON.stringify(fields)}`;
      this.trace?.(`log ${line}`);
      if (ROW_VALUE.test(line)) this.violate("no leak", `The log says: ${line}`);
    };
    const pipeline = new (this.options.engine ?? Pipeline)({
      connect: (signal) => {
        const link = (side: Side) => new Link(this, side, signal, life);
        return {
          source: new MemorySource(this, database, link("source"), (position) =>
            oracle.acknowledged(position),
          ),
          destination: new MemoryDestination(this, warehouse, link("destination"), oracle),
        };
      },
      settings: this.settings(),
      log: { debug: say, info: say, warn: say, error: say },
    });
    pipeline.ended.catch((error) => this.expected(error)).finally(() => life.killed || this.kill());
    this.process = Object.assign(life, { pipeline });
    return this.process;
  }

  private kill(): void {
    this.trace?.("killed");
    if (this.process) this.process.killed = true;
    this.process = undefined;
    this.clock.dropTimers();
    this.oracle.killed();
  }

  private settings(): Settings {
    const merge = { next: (last: number) => last + this.setup.mergeEvery };
    return { rules: rulesOf(this.config), merge, onLogGap: "resync" };
  }
}
