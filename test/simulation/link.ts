import { RowsiftError } from "../../src/model/errors.ts";
import type { Clock } from "./clock.ts";
import type { Setup } from "./history.ts";
import type { Random } from "./random.ts";

export type Side = "source" | "destination";

/** Duties of the source that a test can have it neglect. */
export type Neglect = "visibility" | "ahead" | "snapshot";

export interface Violation {
  promise:
    | "equal"
    | "no leak"
    | "no harm"
    | "exactly once"
    | "whole transactions"
    | "verify"
    | "progress"
    | "contract";
  detail: string;
}

/** What the in-memory source and destination share with the run that drives them. */
export interface World {
  clock: Clock;
  random: Random;
  setup: Setup;
  neglect?: Neglect;
  /** Counts the waits that have ended. */
  ticks: number;
  /** The next wait on these sides fails. */
  cuts: Set<Side>;
  /** For a table, how many more calls succeed before one is refused. */
  refusals: Record<Side, Map<string, number>>;
  violate(promise: Violation["promise"], detail: string): void;
  trace?(line: string): void;
}

/** One session's connection. Every call waits here before and after it acts, so it can fail at either point. */
export class Link {
  closed = false;

  constructor(
    private readonly world: World,
    private readonly side: Side,
    private readonly signal: AbortSignal,
    private readonly process: { killed: boolean },
  ) {}

  async wait(): Promise<void> {
    const { world, side } = this;
    const { random } = world;
    if (this.process.killed) return new Promise(() => {});
    await world.clock.sleep(random.below(random.chance(world.setup.slowness[side]) ? 900 : 4));
    world.ticks++;
    this.signal.throwIfAborted();
    if (!world.cuts.delete(side) && !this.closed) return;
    throw new RowsiftError({
      code: "CONNECTION_LOST",
      cause: `The ${side} hung up.`,
      remedy: "Wait.",
      retry: true,
    });
  }

  /** An error that stops just this table, if one is due. */
  refusal(table: string): RowsiftError | undefined {
    const refusals = this.world.refusals[this.side];
    const left = refusals.get(table);
    if (left === undefined) return undefined;
    refusals.set(table, left - 1);
    if (left !== 0) return undefined;
    this.world.trace?.(`the ${this.side} refuses ${table}`);
    return new RowsiftError({ code: "REFUSED", scope: { table }, cause: "It is refused.", remedy: "Wait." });
  }

  async call<T>(act: () => T): Promise<T> {
    await this.wait();
    const result = act();
    await this.wait();
    return result;
  }
}
