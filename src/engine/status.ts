import type { Problem } from "../model/errors.ts";
import type { TableState } from "../model/state.ts";
import { type TableId, tableId } from "../model/table.ts";
import type { Counts } from "./replica.ts";

export interface TableStatus {
  id: TableId;
  phase: TableState["phase"];
  generation: number;
  target?: string;
  filter?: string;
  repairing?: boolean;
  load?: { progress: number; rows: number };
  error?: Problem;
  /** Only while the pipeline runs. */
  counts?: Counts;
}

/** Times are milliseconds since 1970. */
export interface Status {
  running: boolean;
  /** False while a running pipeline waits to reconnect. */
  connected: boolean;
  position?: string;
  /** When the newest change that was taken from the log was committed. */
  committedAt?: number;
  lastMergeAt?: number;
  nextMergeAt?: number;
  tables: TableStatus[];
}

export function tableStatus(state: TableState, counts?: Counts): TableStatus {
  const { id, phase, generation, target, rules, repairing, load, error } = state;
  return {
    id,
    phase,
    generation,
    target: target && tableId(target),
    filter: rules?.filter,
    repairing,
    load: load && { progress: load.progress, rows: load.rows },
    error,
    counts,
  };
}
