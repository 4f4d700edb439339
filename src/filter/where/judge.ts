import { type Batch, pickColumns, pickRows, UNKNOWN } from "../../model/batch.ts";
import type { Table } from "../../model/table.ts";
import { type PlanContext, Verdict } from "../plan.ts";
import { distinctRows } from "./distinct.ts";
import { needsSource, type Predicate } from "./predicate.ts";
import { Program } from "./program.ts";
import { columnsOf, toSqlFilter } from "./render.ts";
import { type Expr, junction, nodesOf } from "./tree.ts";

/** One operand of the filter's outermost AND or OR. */
interface Term {
  expr: Expr;
  program: Program;
  columns: number[];
  needsSource: boolean;
  /** It could raise an error on some value, so an earlier term may be there to guard it. */
  fallible: boolean;
}

/** What to ask the source about rows that have the same cells unknown. */
interface Question {
  terms: Term[];
  /** Whether the rows also have an open term that cannot be asked. */
  partial: boolean;
  rows: number[];
}

/**
 * Judges rows in process, then asks the source about those that are still open. It is asked about
 * whole terms in their written order, so it evaluates nothing that the whole filter would skip.
 */
export class Judge {
  private readonly program: Program;
  private readonly kind: "and" | "or";
  private readonly terms: Term[];
  private readonly sourceTerms: Term[];
  private readonly columns: number[];

  constructor(
    predicate: Predicate,
    private readonly table: Table,
    private readonly source: PlanContext["source"],
  ) {
    this.program = new Program(predicate);
    this.kind = predicate.kind === "or" ? "or" : "and";
    this.terms = ("terms" in predicate ? predicate.terms : [predicate]).map((term) => ({
      expr: term.expr,
      program: new Program(term),
      columns: columnsOf(term.expr),
      needsSource: needsSource(term),
      fallible: nodesOf(term.expr).some(({ kind }) => ["cast", "call", "operator", "other"].includes(kind)),
    }));
    this.sourceTerms = this.terms.filter((term) => term.needsSource);
    this.columns = columnsOf(predicate.expr);
  }

  async judge(batch: Batch, wanted: Uint8Array): Promise<Uint8Array> {
    const verdicts = this.judgeInProcess(batch, wanted);
    if (this.sourceTerms.length === 0) return verdicts;
    for (const question of this.questions(batch, verdicts)) await this.ask(question, batch, verdicts);
    return verdicts;
  }

  private judgeInProcess(batch: Batch, wanted: Uint8Array): Uint8Array {
    const { program } = this;
    const verdicts = new Uint8Array(batch.rows);
    for (let row = 0; row < batch.rows; row++) if (wanted[row]) verdicts[row] = program.judge(batch, row);
    return verdicts;
  }

  private questions(batch: Batch, verdicts: Uint8Array): Question[] {
    const whole: Question = { terms: this.sourceTerms, partial: false, rows: [] };
    const questions = new Map([
      [`${this.terms.map((term) => Number(term.needsSource)).join("")}false`, whole],
    ]);
    for (let row = 0; row < batch.rows; row++) {
      if (verdicts[row] !== Verdict.Unknown) continue;
      const question = hasUnknown(batch, row, this.columns) ? this.questionFor(batch, row, questions) : whole;
      question.rows.push(row);
    }
    return [...questions.values()].filter(({ terms, rows }) => terms.length > 0 && rows.length > 0);
  }

  /** For a row with unknown cells, the terms that can do without them may still decide. */
  private questionFor(batch: Batch, row: number, questions: Map<string, Question>): Question {
    const terms: Term[] = [];
    let partial = false;
    let key = "";
    for (const term of this.terms) {
      const askable =
        term.needsSource && !hasUnknown(batch, row, term.columns) && !(partial && term.fallible);
      if (askable) terms.push(term);
      else if (term.program.judge(batch, row) === Verdict.Unknown) partial = true;
      key += Number(askable);
    }
    key += partial;
    const question = questions.get(key) ?? { terms, partial, rows: [] };
    questions.set(key, question);
    return question;
  }

  private async ask({ terms, partial, rows }: Question, batch: Batch, verdicts: Uint8Array): Promise<void> {
    const expr = junction(
      this.kind,
      terms.map((term) => term.expr),
    );
    const filter = toSqlFilter(expr, this.source.syntax);
    const { firsts, groups } = distinctRows(batch, rows, filter.columns);
    const values = pickColumns(pickRows(batch, firsts), filter.columns);
    const answers = await this.source.evaluate(this.table, filter, values);

    const decisive = this.kind === "and" ? Verdict.No : Verdict.Yes;
    for (let index = 0; index < rows.length; index++) {
      const verdict = answers[groups[index]] ? Verdict.Yes : Verdict.No;
      if (!partial || verdict === decisive) verdicts[rows[index]] = verdict;
    }
  }
}

function hasUnknown({ lengths, width }: Batch, row: number, columns: readonly number[]): boolean {
  for (const column of columns) if (lengths[row * width + column] === UNKNOWN) return true;
  return false;
}
