import type { ByteReader } from "./binlog/bytes.ts";
import { EventType } from "./binlog/types.ts";

/** The transactions that a position lies after. Its text is the server's own notation. */
export interface Gtids {
  /** Adds the transaction that a GTID event begins. */
  add(event: ByteReader, type: number, serverId: number): void;
  toString(): string;
}

type Range = [first: bigint, last: bigint];

/** MySQL's set: for each `uuid` or `uuid:tag`, ranges in order. A gap between them stays a gap. */
export class MysqlGtids implements Gtids {
  private readonly ranges = new Map<string, Range[]>();

  constructor(text: string) {
    for (const member of text.split(",")) {
      const [uuid, ...parts] = member.trim().split(":");
      let origin = uuid.replaceAll("-", "");
      for (const part of parts) {
        const [first, last = first] = part.split("-");
        if (/^\d/.test(part)) this.rangesOf(origin).push([BigInt(first), BigInt(last)]);
        else origin = `${origin.slice(0, 32)}:${part}`;
      }
    }
  }

  add(event: ByteReader, type: number): void {
    const [origin, number] = type === EventType.TaggedGtid ? readTagged(event) : readPlain(event);
    const ranges = this.rangesOf(origin);
    const previous = ranges.findLastIndex(([first]) => first <= number);
    const [before, after] = [ranges[previous], ranges[previous + 1]];
    if (before && before[1] >= number) return;
    const joinsBefore = before?.[1] === number - 1n;
    const joinsAfter = after?.[0] === number + 1n;
    if (joinsBefore) before[1] = joinsAfter ? ranges.splice(previous + 1, 1)[0][1] : number;
    else if (joinsAfter) after[0] = number;
    else ranges.splice(previous + 1, 0, [number, number]);
  }

  toString(): string {
    const members = [...this.ranges].map(([origin, ranges]) => [
      origin.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
      ...ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)),
    ]);
    return members.map((parts) => parts.join(":")).join(",");
  }

  /** As a request for the log carries it. Servers before 8.3 know only the form without tags. */
  encode(): Buffer {
    const tagged = [...this.ranges.keys()].some((origin) => origin.includes(":"));
    const count = BigInt(this.ranges.size);
    const parts = [eightBytes(tagged ? (1n << 56n) | (count << 8n) | 1n : count)];
    for (const [origin, ranges] of this.ranges) {
      const [uuid, tag = ""] = origin.split(":");
      parts.push(Buffer.from(uuid, "hex"));
      if (tagged) parts.push(Buffer.from([tag.length << 1]), Buffer.from(tag));
      parts.push(eightBytes(BigInt(ranges.length)));
      for (const [first, last] of ranges) parts.push(eightBytes(first), eightBytes(last + 1n));
    }
    return Buffer.concat(parts);
  }

  private rangesOf(origin: string): Range[] {
    if (!this.ranges.has(origin)) this.ranges.set(origin, []);
    return this.ranges.get(origin) as Range[];
  }
}

/** MariaDB's position: the latest transaction of each replication domain. */
export class MariadbGtids implements Gtids {
  private readonly latest = new Map<number, string>();

  constructor(text: string) {
    for (const gtid of text.match(/\d+-\d+-\d+/g) ?? []) this.latest.set(Number.parseInt(gtid, 10), gtid);
  }

  add(event: ByteReader, _type: number, serverId: number): void {
    const sequence = event.bytes.readBigUInt64LE(event.skip(8));
    const domain = event.uint(4);
    this.latest.set(domain, `${domain}-${serverId}-${sequence}`);
  }

  toString(): string {
    return [...this.latest.values()].join(",");
  }
}

function eightBytes(value: bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(value);
  return bytes;
}

function readPlain(event: ByteReader): [string, bigint] {
  const uuid = event.skip(25) + 1;
  return [event.bytes.toString("hex", uuid, uuid + 16), event.bytes.readBigInt64LE(uuid + 16)];
}

/** Three numbers of heading, then numbered fields: flags, the uuid, the number with its sign, the tag. */
function readTagged(event: ByteReader): [string, bigint] {
  const numbers = (count: number) => Array.from({ length: count }, () => readVariable(event));
  numbers(6);
  const uuid = Buffer.from(numbers(16).map(Number)).toString("hex");
  const [, signed, , tagLength] = numbers(4);
  return [`${uuid}:${event.take(Number(tagLength))}`, signed >> 1n];
}

/** The ones that end its first byte count the bytes that follow. */
function readVariable(event: ByteReader): bigint {
  let more = 0;
  while ((event.bytes[event.at] >> more) & 1) more++;
  const bytes = Buffer.from(event.take(more + 1)).reverse();
  return BigInt(`0x${bytes.toString("hex")}`) >> BigInt(Math.min(more + 1, 8));
}
