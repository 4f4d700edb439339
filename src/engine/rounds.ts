import { hasCode } from "../model/errors.ts";
import type { Context } from "./context.ts";
import type { Job, Replica } from "./replica.ts";

const ROUND_MILLISECONDS = 1000;

/** Gives the tables' jobs their turns. Each round starts once the stream has passed the horizon of the last. */
export class Rounds {
  private readonly queue = new Map<Job, Replica>();
  private finishing: [Job, Replica][] = [];
  private scheduled = false;

  constructor(
    private readonly context: Context,
    /** Deals with an error that stops only this table, and throws any other. */
    private readonly onError: (replica: Replica, error: unknown) => void,
  ) {}

  start(replica: Replica, job: Job): void {
    replica.job?.cancel?.();
    replica.job = job;
    this.queue.set(job, replica);
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled || (this.queue.size === 0 && this.finishing.length === 0)) return;
    this.scheduled = true;
    this.context.agenda.horizon(() => this.turn());
  }

  private async turn(): Promise<void> {
    for (const [job, replica] of this.finishing.splice(0)) {
      if (replica.job !== job) continue;
      await job.finish().catch((error: unknown) => this.onError(replica, error));
      if (replica.job === job) replica.job = undefined;
    }
    const deadline = Date.now() + ROUND_MILLISECONDS;
    for (const [job, replica] of [...this.queue]) {
      if (Date.now() >= deadline) break;
      // To the back, so that a large table does not keep the small ones waiting.
      this.queue.delete(job);
      if (replica.job !== job) continue;
      try {
        if (await job.round(deadline - Date.now())) this.finishing.push([job, replica]);
        else this.queue.set(job, replica);
      } catch (error) {
        if (hasCode(error, "TABLE_BUSY")) this.queue.set(job, replica);
        else if (replica.job === job) this.onError(replica, error);
      }
    }
    this.scheduled = false;
    this.schedule();
  }
}
