import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { scratchDirectory } from "../model/scratch.ts";
import type { Hash } from "../sift/hash.ts";

export const PARTITIONS = 256;
/** Three words of the key's hash, and two of the row's. */
export const RECORD_WORDS = 5;
const BLOCK_WORDS = 1024 * RECORD_WORDS;

/** Hashes of rows, parted by key and kept on disk, so that two tables can be compared a part at a time. */
export class Spill {
  private readonly parts = Array.from({ length: PARTITIONS }, () => ({
    block: new Int32Array(0),
    filled: 0,
    offsets: [] as number[],
  }));
  private file?: number;
  private size = 0;
  private closed = false;

  add(key: Hash, row: Hash): void {
    const part = this.parts[key[2] >>> 24];
    if (part.filled === BLOCK_WORDS) {
      part.offsets.push(this.write(part.block));
      part.filled = 0;
    } else if (part.filled === part.block.length) {
      const larger = new Int32Array(Math.max(RECORD_WORDS, 4 * part.filled));
      larger.set(part.block);
      part.block = larger;
    }
    const { block } = part;
    for (let word = 0; word < 3; word++) block[part.filled++] = key[word];
    block[part.filled++] = row[0];
    block[part.filled++] = row[3];
  }

  read(partition: number): Int32Array {
    const { block, filled, offsets } = this.parts[partition];
    const records = new Int32Array(offsets.length * BLOCK_WORDS + filled);
    for (const [place, offset] of offsets.entries()) {
      readSync(this.file as number, records, place * block.byteLength, block.byteLength, offset);
    }
    records.set(block.subarray(0, filled), offsets.length * BLOCK_WORDS);
    return records;
  }

  close(): void {
    if (this.file !== undefined && !this.closed) closeSync(this.file);
    this.closed = true;
  }

  private write(block: Int32Array): number {
    if (this.closed) return 0;
    if (this.file === undefined) {
      const path = join(scratchDirectory(), randomUUID());
      this.file = openSync(path, "wx+", 0o600);
      unlinkSync(path);
    }
    const offset = this.size;
    for (let done = 0; done < block.byteLength; ) {
      done += writeSync(this.file, block, done, block.byteLength - done, offset + done);
    }
    this.size += block.byteLength;
    return offset;
  }
}
