import { type CellWriter, writeText } from "../../drivers/mysql/canonical.ts";
import { quoteName } from "../../drivers/mysql/quote.ts";
import type { Server } from "./server.ts";

const REPLACEMENT = 0x3f;
/** GB18030 numbers its four-byte codes in order. From this one on, they follow Unicode's upper planes. */
const GB18030_UPPER_PLANES = 189_000;

/** Returns a character's code point times 8, plus the bytes that it takes. */
type CharacterReader = (bytes: Buffer, at: number, end: number) => number;

function utf16(unit: (bytes: Buffer, at: number) => number): CharacterReader {
  return (bytes, at, end) => {
    const first = unit(bytes, at);
    if (first >> 10 !== 0x36 || at + 4 > end) return first * 8 + 2;
    return (0x10000 + ((first & 0x3ff) << 10) + (unit(bytes, at + 2) & 0x3ff)) * 8 + 4;
  };
}

const UNICODE: Record<string, CharacterReader> = {
  ucs2: (bytes, at) => bytes.readUInt16BE(at) * 8 + 2,
  utf16: utf16((bytes, at) => bytes.readUInt16BE(at)),
  utf16le: utf16((bytes, at) => bytes.readUInt16LE(at)),
  utf32: (bytes, at) => bytes.readUInt32BE(at) * 8 + 4,
};

/**
 * Converts the log's text to UTF-8. Reads are converted by the server, whose tables differ from
 * everyone else's in places, so each legacy character set is learned from the server itself.
 */
export class Charsets {
  private readonly writers = new Map<string, CellWriter>();
  private names?: Map<number, string>;

  constructor(private readonly server: Server) {}

  async byCollation(id: number | undefined): Promise<{ charset: string; write: CellWriter }> {
    this.names ??= await this.readNames();
    const charset = this.names.get(id ?? 0) ?? "binary";
    if (!this.writers.has(charset)) {
      const plain = /^(utf8|binary)/.test(charset);
      this.writers.set(
        charset,
        plain ? writeText : converter(UNICODE[charset] ?? (await this.learn(charset))),
      );
    }
    return { charset, write: this.writers.get(charset) as CellWriter };
  }

  private async readNames(): Promise<Map<number, string>> {
    const [[inApplicability]] = await this.server.rows(
      `SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = 'information_schema'
       AND table_name = 'COLLATION_CHARACTER_SET_APPLICABILITY' AND column_name = 'ID'`,
    );
    // MariaDB's newest collations have their numbers only there.
    const view = inApplicability === "0" ? "collations" : "collation_character_set_applicability";
    const rows = await this.server.rows(`SELECT id, character_set_name FROM information_schema.${view}`);
    return new Map(rows.map(([id, name]) => [Number(id), name as string]));
  }

  private async learn(charset: string): Promise<CharacterReader> {
    const from = (first: number, last: number) =>
      `(${Array.from({ length: last - first + 1 }, (_, n) => `SELECT ${first + n} AS n`).join(" UNION ALL ")})`;
    const candidates = [`SELECT n FROM ${from(0, 255)} a`];
    const pairs = `a.n * 256 + b.n FROM ${from(0x81, 0xfe)} a, ${from(0x40, 0xfe)} b`;
    if (/^(big5|cp932|sjis|euc|ujis|gb)/.test(charset)) candidates.push(`SELECT ${pairs}`);
    if (/^(ujis|eucjpms)/.test(charset)) candidates.push(`SELECT ${0x8f0000} + ${pairs}`);
    if (charset === "gb18030") {
      candidates.push(`SELECT ((a.n * 256 + b.n) * 256 + c.n) * 256 + d.n
        FROM ${from(0x81, 0x84)} a, ${from(0x30, 0x39)} b, ${from(0x81, 0xfe)} c, ${from(0x30, 0x39)} d`);
    }
    const character = `CONVERT(CHAR(n) USING ${quoteName(charset)})`;
    const rows = await this.server.rows(
      `SELECT n, HEX(CONVERT(${character} USING utf32)) FROM (${candidates.join(" UNION ALL ")}) codes
       WHERE CHAR_LENGTH(${character}) = 1 AND HEX(${character}) = HEX(CHAR(n))`,
    );

    const short = new Int32Array(2 ** 16).fill(-1);
    const long = new Map<number, number>();
    for (const [code, hex] of rows) {
      const point = Number.parseInt(hex as string, 16);
      if (Number(code) < short.length) short[Number(code)] = point;
      else long.set(Number(code), point);
    }
    // In some sets the server counts the first part of a character as a whole one.
    for (const [code] of rows) {
      for (let part = Number(code) >>> 8; part > 0; part >>>= 8) if (part < short.length) short[part] = -1;
    }
    return (bytes, at, end) => {
      const first = bytes[at];
      if (short[first] >= 0) return short[first] * 8 + 1;
      const pair = at + 1 < end ? short[(first << 8) | bytes[at + 1]] : -1;
      if (pair >= 0) return pair * 8 + 2;
      const size = charset === "gb18030" ? 4 : 3;
      if (long.size === 0 || at + size > end) return REPLACEMENT * 8 + 1;
      return (long.get(bytes.readUIntBE(at, size)) ?? upperPlane(bytes, at, size)) * 8 + size;
    };
  }
}

function upperPlane(bytes: Buffer, at: number, size: number): number {
  const pair = (first: number) => (bytes[first] - 0x81) * 10 + bytes[first + 1] - 0x30;
  const index = pair(at) * 1260 + pair(at + 2) - GB18030_UPPER_PLANES;
  return size === 4 && index >= 0 && index <= 0xfffff ? 0x10000 + index : REPLACEMENT;
}

function converter(read: CharacterReader): CellWriter {
  return (out, bytes, start, end) => {
    out.reserve((end - start) * 3);
    const text = out.bytes;
    let at = out.size;
    for (let from = start; from < end; ) {
      const character = read(bytes, from, end);
      const point = character >> 3;
      from += character & 7;
      if (point < 0x80) {
        text[at++] = point;
        continue;
      }
      let following = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
      text[at++] = (0xff80 >> following) | (point >> (6 * following));
      while (following-- > 0) text[at++] = 0x80 | ((point >> (6 * following)) & 0x3f);
    }
    out.endCell(at);
  };
}
