interface Timer {
  at: number;
  run(): void;
  every?: number;
}

/** Virtual time. While it is installed, timers fire only when `advance` says so. */
export class Clock {
  now = Date.UTC(2030, 0, 1);
  /** The last is the next to fire. */
  private timers: Timer[] = [];

  /** Returns the function that brings real time back. */
  install(): () => void {
    const real = { setTimeout, setInterval, clearTimeout, clearInterval };
    const realNow = Date.now;
    const clear = (timer: Timer) => {
      const place = this.timers.indexOf(timer);
      if (place >= 0) this.timers.splice(place, 1);
    };
    Object.assign(globalThis, {
      setTimeout: (run: () => void, delay = 1) => this.add({ at: this.now + Math.max(1, delay), run }),
      setInterval: (run: () => void, every: number) => this.add({ at: this.now + every, run, every }),
      clearTimeout: clear,
      clearInterval: clear,
    });
    Date.now = () => this.now;
    return () => {
      Object.assign(globalThis, real);
      Date.now = realNow;
    };
  }

  sleep(milliseconds: number): Promise<void> {
    return new Promise((run) => this.add({ at: this.now + milliseconds, run }));
  }

  /** Fires the next timer, and lets all that it wakes run on. False if nothing is left to happen. */
  async advance(): Promise<boolean> {
    const timer = this.timers.pop();
    if (timer) {
      this.now = timer.at;
      if (timer.every) this.add(Object.assign(timer, { at: this.now + timer.every }));
      timer.run();
    }
    await settle();
    return timer !== undefined || this.timers.length > 0;
  }

  /** What a kill does to a process: nothing that it waits for ever happens. */
  dropTimers(): void {
    this.timers = [];
  }

  private add(timer: Timer): Timer {
    this.timers.splice(this.timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return timer;
  }
}

/** A tick that is asked for from a promise's callback comes once no such callback is left. */
export function settle(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}
