import type { ByteReader } from "./bytes.ts";
import { inflate } from "./compression.ts";
import { EventType } from "./types.ts";

const Status = { SqlMode: 1, Charsets: 4, Catalog: 6 } as const;
/** The sizes of the other status variables that a server writes ahead of the character sets. */
const STATUS_BYTES: Record<number, number> = { 0: 4, 3: 4 };
const NO_BACKSLASH_ESCAPES = 1 << 20;
const LOAD_FIELDS_BYTES = 13;

export interface QueryEvent {
  /** In the client's character set. */
  sql: Buffer;
  collation?: number;
  /** The session's default database. */
  schema: string;
  backslashEscapes: boolean;
}

export function readQuery(body: ByteReader, type: number): QueryEvent {
  body.skip(8);
  const schemaLength = body.uint(1);
  body.skip(2);
  const statusLength = body.uint(2);
  if (type === EventType.LoadQuery) body.skip(LOAD_FIELDS_BYTES);

  const statusEnd = body.at + statusLength;
  let sqlMode = 0;
  let collation: number | undefined;
  while (body.at < statusEnd && collation === undefined) {
    const status = body.uint(1);
    if (status === Status.SqlMode) sqlMode = body.bytes.readUInt32LE(body.skip(8));
    else if (status === Status.Charsets) collation = body.uint(2);
    else if (status === Status.Catalog) body.skip(body.uint(1));
    else if (status in STATUS_BYTES) body.skip(STATUS_BYTES[status]);
    else break;
  }
  body.at = statusEnd;
  const schema = body.bytes.toString("utf8", body.skip(schemaLength + 1), body.at - 1);
  const sql = type === EventType.CompressedQuery ? inflate(body.rest()) : body.rest();
  return { sql, collation, schema, backslashEscapes: (sqlMode & NO_BACKSLASH_ESCAPES) === 0 };
}
