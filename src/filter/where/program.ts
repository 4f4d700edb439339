import { type Batch, NULL } from "../../model/batch.ts";
import { Verdict } from "../plan.ts";
import { ABSTAIN, type Comparer } from "./comparers.ts";
import type { Predicate } from "./predicate.ts";

/** One leaf of a predicate, and where a row goes from it: to a lower step, or to an answer. */
interface Step {
  /** -1 for a leaf that only the source can judge. */
  column: number;
  compare: Comparer;
  /** Bits 0 to 2 say whether it holds below, at and above the constant, and bit 3 for NULL. */
  holds: number;
  ifSo: number;
  ifNot: number;
}

/** The two answers come before the steps in one numbering. */
const FAILS = 0;
const HOLDS = 1;
const FIRST_STEP = 2;

const NULL_BIT = 3;
const OPEN_BIT = 4;
const END = -1;
/** Few enough rows to stay in the processor's cache from one step to the next. */
const BLOCK = 256;

/**
 * A predicate as a list of steps. A block of rows passes through them together, so that each step is one
 * tight loop. The rows that wait at a step form a linked list.
 */
export class Program {
  private readonly steps: Step[] = [];
  private readonly entry: number;
  private readonly waiting: Int32Array;
  private readonly links = new Int32Array(BLOCK);
  private metOpenLeaf = false;

  constructor(predicate: Predicate) {
    this.entry = this.compile(predicate, HOLDS, FAILS);
    this.waiting = new Int32Array(FIRST_STEP + this.steps.length);
  }

  /**
   * Unknown where the answer depends on an unknown cell or on the source. A predicate has no negation,
   * so it is settled if it holds with every open leaf failing, or fails with every one holding.
   */
  judge(batch: Batch, wanted: Uint8Array): Uint8Array {
    const { links, waiting } = this;
    const verdicts = new Uint8Array(batch.rows);
    for (let base = 0; base < batch.rows; base += BLOCK) {
      let first = END;
      for (let row = Math.min(BLOCK, batch.rows - base) - 1; row >= 0; row--) {
        if (!wanted[base + row]) continue;
        links[row] = first;
        first = row;
      }
      this.run(batch, base, first, false);
      for (let row = waiting[HOLDS]; row !== END; row = links[row]) verdicts[base + row] = Verdict.Yes;
      if (!this.metOpenLeaf) continue;
      this.run(batch, base, waiting[FAILS], true);
      for (let row = waiting[HOLDS]; row !== END; row = links[row]) verdicts[base + row] = Verdict.Unknown;
    }
    return verdicts;
  }

  /** Takes the list of rows that starts at `first` to the two answers. */
  private run(batch: Batch, base: number, first: number, openLeavesHold: boolean): void {
    const { steps, waiting } = this;
    this.metOpenLeaf = false;
    waiting.fill(END);
    waiting[this.entry] = first;
    for (let place = this.entry; place >= FIRST_STEP; place--) {
      this.pass(steps[place - FIRST_STEP], batch, base, waiting[place], openLeavesHold);
    }
  }

  private pass(step: Step, batch: Batch, base: number, first: number, openLeafHolds: boolean): void {
    const { links, waiting } = this;
    const { bytes, starts, lengths, width } = batch;
    const { column, compare } = step;
    const holds = step.holds | (Number(openLeafHolds) << OPEN_BIT);
    let held = waiting[step.ifSo];
    let failed = waiting[step.ifNot];
    for (let row = first, next = END; row !== END; row = next) {
      let bit = OPEN_BIT;
      if (column >= 0) {
        const cell = (base + row) * width + column;
        const length = lengths[cell];
        if (length >= 0) {
          const start = starts[cell];
          const order = compare(bytes, start, start + length);
          if (order !== ABSTAIN) bit = order + 1;
        } else if (length === NULL) {
          bit = NULL_BIT;
        }
      }
      if (bit === OPEN_BIT) this.metOpenLeaf = true;
      next = links[row];
      if ((holds >> bit) & 1) {
        links[row] = held;
        held = row;
      } else {
        links[row] = failed;
        failed = row;
      }
    }
    waiting[step.ifSo] = held;
    waiting[step.ifNot] = failed;
  }

  /** Returns the place at which the predicate starts. */
  private compile(predicate: Predicate, ifSo: number, ifNot: number): number {
    if (ifSo === ifNot) return ifSo;
    const add = (column: number, compare: Comparer, holds: number) =>
      FIRST_STEP + this.steps.push({ column, compare, holds, ifSo, ifNot }) - 1;
    switch (predicate.kind) {
      case "and":
        return predicate.terms.reduceRight((next, term) => this.compile(term, next, ifNot), ifSo);
      case "or":
        return predicate.terms.reduceRight((next, term) => this.compile(term, ifSo, next), ifNot);
      case "constant":
        return predicate.holds ? ifSo : ifNot;
      case "source":
        return add(-1, () => ABSTAIN, 0);
      case "cell": {
        const { column, compare, truths } = predicate.test;
        const holds = truths.reduce(
          (bits, truth, bit) => (truth & predicate.wanted ? bits | (1 << bit) : bits),
          0,
        );
        return add(column, compare, holds);
      }
    }
  }
}
