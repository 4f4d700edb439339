/** Lets tasks sleep until something may have changed. They check their own condition in a loop. */
export class Wakeup {
  private sleepers = new Set<() => void>();

  wait(milliseconds?: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        resolve();
      };
      // A timer cannot wait longer than 2^31 ms, and waking early is harmless.
      const timer =
        milliseconds === undefined ? undefined : setTimeout(wake, Math.min(milliseconds, 2 ** 30));
      this.sleepers.add(wake);
    });
  }

  notify(): void {
    for (const wake of this.sleepers) wake();
  }
}

/** Runs tasks one after another. */
export class Turns {
  private last: Promise<unknown> = Promise.resolve();

  take<T>(task: () => Promise<T>): Promise<T> {
    const result = this.last.then(task);
    this.last = result.catch(() => {});
    return result;
  }
}
