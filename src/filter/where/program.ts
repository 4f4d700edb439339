import { type Batch, NULL } from "../../model/batch.ts";
import { Verdict } from "../plan.ts";
import { ABSTAIN, type Comparer } from "./comparers.ts";
import type { Predicate } from "./predicate.ts";

/** One leaf of a predicate, and where to go on from it: to another step, or to the answer. */
interface Step {
  /** -1 for a leaf that only the source can judge. */
  column: number;
  compare: Comparer;
  /** Bits 0 to 2 say whether it holds below, at and above the constant, and bit 3 for NULL. */
  holds: number;
  ifSo: number;
  ifNot: number;
}

const HOLDS = -1;
const FAILS = -2;
const NULL_BIT = 3;

/** A predicate as a flat list of jumps, which judges a row without recursion or allocation. */
export class Program {
  private readonly steps: Step[] = [];
  private readonly entry: number;
  private guessed = false;

  constructor(predicate: Predicate) {
    this.entry = this.compile(predicate, HOLDS, FAILS);
  }

  /**
   * Unknown if the answer depends on an unknown cell or on the source. A predicate has no negation,
   * so it is settled if it holds with every open leaf failing, or fails with every one holding.
   */
  judge(batch: Batch, row: number): number {
    this.guessed = false;
    if (this.run(batch, row, false)) return Verdict.Yes;
    return this.guessed && this.run(batch, row, true) ? Verdict.Unknown : Verdict.No;
  }

  private run({ bytes, starts, lengths, width }: Batch, row: number, guess: boolean): boolean {
    const { steps } = this;
    const first = row * width;
    let next = this.entry;
    while (next >= 0) {
      const step = steps[next];
      let bit = -1;
      if (step.column >= 0) {
        const cell = first + step.column;
        const length = lengths[cell];
        if (length >= 0) {
          const start = starts[cell];
          const order = step.compare(bytes, start, start + length);
          if (order !== ABSTAIN) bit = order + 1;
        } else if (length === NULL) {
          bit = NULL_BIT;
        }
      }
      if (bit < 0) this.guessed = true;
      next = (bit < 0 ? guess : (step.holds >> bit) & 1) ? step.ifSo : step.ifNot;
    }
    return next === HOLDS;
  }

  /** Returns the step at which the predicate starts. */
  private compile(predicate: Predicate, ifSo: number, ifNot: number): number {
    switch (predicate.kind) {
      case "and":
        return predicate.terms.reduceRight((next, term) => this.compile(term, next, ifNot), ifSo);
      case "or":
        return predicate.terms.reduceRight((next, term) => this.compile(term, ifSo, next), ifNot);
      case "constant":
        return predicate.holds ? ifSo : ifNot;
      case "source":
        return this.steps.push({ column: -1, compare: () => ABSTAIN, holds: 0, ifSo, ifNot }) - 1;
      case "cell": {
        const { column, compare, truths } = predicate.test;
        const holds = truths.reduce(
          (bits, truth, bit) => (truth & predicate.wanted ? bits | (1 << bit) : bits),
          0,
        );
        return this.steps.push({ column, compare, holds, ifSo, ifNot }) - 1;
      }
    }
  }
}
