import { quoteText } from "../../drivers/mysql/quote.ts";
import { logGap } from "../../model/errors.ts";
import type { Position } from "../../model/source.ts";
import { Dump, type DumpStart, EVENT_TYPE, FIRST_OFFSET } from "./binlog/dump.ts";
import { EventType } from "./binlog/types.ts";
import { type Coordinate, reaches, type Server } from "./server.ts";

/** What a position says. Its file and offset hold on one server, and its GTIDs on any. */
export interface Place extends Coordinate {
  server: string;
  /** When the file was begun, in seconds. A reset log reuses the names of its files. */
  begun: number;
  gtids?: string;
  /** The GTIDs are not known to be just those before the offset, so only they can resume. */
  loose?: true;
}

export function positionOf({ server, file, begun, offset, gtids, loose }: Place): Position {
  return JSON.stringify({ server, file, begun, offset, gtids, loose }) as Position;
}

export async function endOfLog(server: Server): Promise<Position> {
  const facts = await server.facts();
  const variable = facts.mariadb ? "gtid_binlog_pos" : "gtid_executed";
  const gtids = facts.gtids ? ((await server.rows(`SELECT @@global.${variable}`))[0][0] ?? "") : undefined;
  const { file, offset } = await server.logEnd();
  const begun = await probe(server, { file, offset: FIRST_OFFSET });
  return positionOf({ server: facts.identity, file, begun, offset, gtids, loose: facts.gtids || undefined });
}

/** Reads a position as this server can use it. It drops GTIDs if the server has turned them off. */
export async function placeOf(server: Server, position: Position): Promise<Place> {
  if (!position.startsWith('{"server":')) throw logGap("The saved position is not from a MySQL server.");
  const place: Place = JSON.parse(position);
  return (await server.facts()).gtids ? place : { ...place, gtids: undefined };
}

/** Prefers the offset, because to find GTIDs the server reads their file, up to 1 GB, from its start. */
export async function dumpStartOf(server: Server, place: Place): Promise<DumpStart> {
  const { file, offset } = place;
  const here = place.server === (await server.facts()).identity && (await logFiles(server)).includes(file);
  return here && !place.loose && offset < 2 ** 32 ? { file, offset } : place;
}

async function logFiles(server: Server): Promise<(string | null)[]> {
  return (await server.rows("SHOW BINARY LOGS")).map(([name]) => name);
}

/** Throws `logGap` unless the server's log holds everything after this position. */
export async function checkReach(server: Server, position: Position): Promise<void> {
  const place = await placeOf(server, position);
  const { identity } = await server.facts();
  if (place.server === identity) {
    const files = await logFiles(server);
    const rewritten =
      !reaches(await server.logEnd(), place) ||
      (files.includes(place.file) &&
        (await probe(server, { file: place.file, offset: FIRST_OFFSET })) !== place.begun);
    if (rewritten) throw logGap("The source's binary log was reset, or cut short, after the saved position.");
  } else if (!place.gtids) {
    throw logGap(
      "The saved position is from another server, and has no GTIDs to find its place on this one.",
    );
  }
  if (place.gtids && !(await hasExecuted(server, place.gtids))) {
    throw logGap("The source lacks transactions that the copy already has.");
  }
  await probe(server, await dumpStartOf(server, place));
}

async function hasExecuted(server: Server, gtids: string): Promise<boolean> {
  const { mariadb } = await server.facts();
  const sql = mariadb
    ? "@@global.gtid_binlog_pos"
    : `GTID_SUBSET(${quoteText(gtids)}, @@global.gtid_executed)`;
  const [[answer]] = await server.rows(`SELECT ${sql}`);
  if (!mariadb) return answer === "1";
  // MariaDB itself refuses a transaction that it lacks, but passes over a whole domain.
  const domains = (text: string) => text.split(",").map((gtid) => Number.parseInt(gtid, 10));
  return domains(gtids).every((domain) => domains(answer ?? "").includes(domain));
}

/** Starts to read the log, which throws `logGap` if it cannot be done. Returns when that file was begun. */
async function probe(server: Server, start: DumpStart): Promise<number> {
  const dump = await Dump.open(await server.connect(), start);
  try {
    for (;;) {
      const { buffers, starts } = await dump.take(1000);
      const at = starts.findIndex((first, n) => buffers[n][first + 1 + EVENT_TYPE] === EventType.Format);
      if (at >= 0) return buffers[at].readUInt32LE(starts[at] + 1);
    }
  } finally {
    dump.close();
  }
}
