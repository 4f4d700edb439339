import type { Source } from "../model/source.ts";

type Task = () => Promise<void> | void;

/** Work that waits for its turn in the stream. Tasks run between transactions, with the stream at rest. */
export class Agenda {
  /** The last mark that the stream has passed. */
  passed = 0;
  private lastMark = 0;
  private readonly atMarks = new Map<number, Task>();
  private readonly due: Task[] = [];

  constructor(
    private readonly source: Source,
    private readonly abort: (error: unknown) => void,
  ) {}

  /** Marks the end of the source's log as it is now, for rows that have just been read. */
  horizon(task?: Task): number {
    return this.mark(true, task);
  }

  /** Runs the task once the stream has yielded all that is committed now, DDL included. */
  afterAll(task: Task): void {
    this.mark(false, task);
  }

  /** Runs the task at the next commit, however far behind the stream is. */
  soon(task: Task): void {
    if (this.due.push(task) === 1) this.horizon();
  }

  pass(mark: number): void {
    this.passed = Math.max(this.passed, mark);
    const task = this.atMarks.get(mark);
    this.atMarks.delete(mark);
    if (task) this.due.push(task);
  }

  /** `after` follows each task, so that what it wrote is committed before the next one starts. */
  async runDue(after: () => void): Promise<void> {
    for (const task of this.due.splice(0)) {
      await task();
      after();
    }
  }

  private mark(rowsOnly: boolean, task?: Task): number {
    const id = ++this.lastMark;
    if (task) this.atMarks.set(id, task);
    this.source.mark(id, { rowsOnly }).catch(this.abort);
    return id;
  }
}
