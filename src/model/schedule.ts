/** When merges may run. Times are milliseconds since 1970. */
export interface MergeSchedule {
  /** The first time after the merge (or start) at `last` that another is due. May lie in the past. */
  next(last: number, now: number): number;
}

export const continuously: MergeSchedule = { next: (last) => last };
