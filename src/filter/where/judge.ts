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
      fallible: nodesOf(term.expr).some(({ kind }) =>
        ["cast", "call", "field", "operator", "other"].includes(kind),
      ),
    }));
    this.sourceTerms = this.terms.filter((term) => term.needsSource);
    this.columns = columnsOf(predicate.expr);
  }

  async judge(batch: Batch, wanted: Uint8Array): Promise<Uint8Array> {
    const verdicts = this.program.judge(batch, wanted);
    if (this.sourceTerms.length === 0) return verdicts;
    for (const question of this.questions(batch, verdicts)) await this.ask(question, batch, verdicts);
    return verdicts;
  }

  private questions(batch: Batch, verdicts: Uint8Array): Question[] {
    const known: number[] = [];
    const incomplete: number[] = [];
    for (let row = 0; row < batch.rows; row++) {
      if (verdicts[row] === Verdict.Unknown)
        (hasUnknown(batch, row, this.columns) ? incomplete : known).push(row);
    }
    const questions = [{ terms: this.sourceTerms, partial: false, rows: known }];
    if (incomplete.length > 0) questions.push(...this.questionsDespiteUnknowns(batch, incomplete));
    return questions.filter(({ terms, rows }) => terms.length > 0 && rows.length > 0);
  }

  /** The terms that can do without a row's unknown cells may still decide it. */
  private questionsDespiteUnknowns(batch: Batch, rows: number[]): Iterable<Question> {
    const picked = pickRows(batch, rows);
    const all = new Uint8Array(rows.length).fill(1);
    const partial = new Uint8Array(rows.length);
    const asked = rows.map((): number[] => []);
    for (const [place, term] of this.terms.entries()) {
      const verdicts = term.program.judge(picked, all);
      for (let row = 0; row < rows.length; row++) {
        const unguarded = term.fallible && partial[row];
        if (term.needsSource && !unguarded && !hasUnknown(picked, row, term.columns)) asked[row].push(place);
        else if (verdicts[row] === Verdict.Unknown) partial[row] = 1;
      }
    }

    const questions = new Map<string, Question>();
    for (const [row, places] of asked.entries()) {
      const key = `${partial[row]}:${places}`;
      const terms = places.map((place) => this.terms[place]);
      const question = questions.get(key) ?? { terms, partial: partial[row] === 1, rows: [] };
      question.rows.push(rows[row]);
      questions.set(key, question);
    }
    return questions.values();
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
