/** The log's column types. */
export const ColumnType = {
  Tiny: 1,
  Short: 2,
  Long: 3,
  Float: 4,
  Double: 5,
  OldTimestamp: 7,
  LongLong: 8,
  Medium: 9,
  Date: 10,
  OldTime: 11,
  OldDateTime: 12,
  Year: 13,
  Varchar: 15,
  Bit: 16,
  Timestamp: 17,
  DateTime: 18,
  Time: 19,
  CompressedBlob: 140,
  CompressedVarchar: 141,
  Vector: 242,
  Json: 245,
  Decimal: 246,
  Enum: 247,
  Set: 248,
  Blob: 252,
  Char: 254,
  Geometry: 255,
} as const;

/** The log's event types. Those from 160 are MariaDB's. */
export const EventType = {
  Query: 2,
  Rotate: 4,
  Format: 15,
  Xid: 16,
  LoadQuery: 18,
  TableMap: 19,
  Incident: 26,
  Heartbeat: 27,
  Gtid: 33,
  AnonymousGtid: 34,
  XaPrepare: 38,
  Payload: 40,
  TaggedGtid: 42,
  MariadbGtid: 162,
  CompressedQuery: 165,
} as const;

/** Events that change no row: stop, a statement's context and text, and the servers' bookkeeping. */
export const HARMLESS_EVENTS = new Set([3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164]);

export interface RowsFormat {
  change: "insert" | "update" | "delete";
  /** Version 2 has a block of extra data after the flags. */
  extra?: boolean;
  compressed?: boolean;
  partialJson?: boolean;
}

export const ROWS_EVENTS = new Map<number, RowsFormat>([
  ...(["insert", "update", "delete"] as const).flatMap((change, offset): [number, RowsFormat][] => [
    [23 + offset, { change }],
    [30 + offset, { change, extra: true }],
    [166 + offset, { change, compressed: true }],
  ]),
  [39, { change: "update", extra: true, partialJson: true }],
]);
