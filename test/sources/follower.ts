import { randomBytes } from "node:crypto";
import { tmpdir } from "node:os";
import { expect, onTestFinished } from "vitest";
import { type Batch, type Cell, Op, rowAt } from "../../src/model/batch.ts";
import type { ConnectorOptions } from "../../src/model/connector.ts";
import type { Attachment, Chunk, Position, Source, StreamEvent } from "../../src/model/source.ts";
import type { Selection, Table } from "../../src/model/table.ts";
import type { TestSource } from "../support/source.ts";

export type CreateSource = (options: ConnectorOptions) => Source;

const silent = { debug() {}, info() {}, warn() {}, error() {} };
const OP_NAMES = Object.keys(Op).map((name) => name.toLowerCase());

export function rowsOf(batches: Batch[]): Cell[][] {
  return batches.flatMap((batch) => Array.from({ length: batch.rows }, (_, row) => rowAt(batch, row)));
}

/** Each streamed row as its operation's name, then its cells. */
export function changesIn(events: StreamEvent[]): Cell[][] {
  return events.flatMap((event) =>
    event.kind === "rows"
      ? rowsOf([event.batch]).map((row, at) => [OP_NAMES[event.batch.ops[at]], ...row])
      : [],
  );
}

export function whole(table: Table): Selection {
  const key = table.key.map((name) => table.columns.findIndex((column) => column.name === name));
  return { table, columns: table.columns.map((_, position) => position), key };
}

/** Calls a source in the order in which the engine does. */
export class Follower {
  readonly source: Source;
  readonly abort = new AbortController();
  attachment: Attachment;
  private events?: AsyncIterator<StreamEvent>;
  private marks = 0;

  constructor(database: TestSource, create: CreateSource, attachment?: Attachment) {
    const endpoint = { url: database.url, directory: tmpdir() };
    this.source = create({ endpoint, pipeline: "default", signal: this.abort.signal, log: silent });
    this.attachment = attachment ?? { pipelineId: randomBytes(6).toString("hex") };
    onTestFinished(() => this.close());
  }

  async table(name: string): Promise<Table> {
    const { entries } = await this.source.inspect((candidate) => candidate.name === name);
    expect(entries.map(({ problem }) => problem)).toEqual([undefined]);
    return entries[0].table;
  }

  /** Attaches, and starts to follow these tables. Enlisting can change a definition, so each gets its new one. */
  async follow(selections: Selection[]): Promise<void> {
    const resuming = this.attachment.position;
    const attached = await this.source.attach(this.attachment);
    this.attachment = { ...this.attachment, ...attached };
    if (!resuming) expect(await this.source.enlist(selections.map(({ table }) => table))).toEqual(new Map());
    for (const selection of selections) {
      if (!resuming) selection.table = await this.table(selection.table.name);
      this.source.watch(selection);
    }
    this.events = this.source.follow(resuming ?? attached.position)[Symbol.asyncIterator]();
  }

  async next(): Promise<StreamEvent> {
    const next = await this.events?.next();
    if (!next || next.done) throw new Error("The stream is not open.");
    if (next.value.kind === "commit") this.attachment = { ...this.attachment, position: next.value.position };
    return next.value;
  }

  /** The events up to and including a new mark. */
  async drain(): Promise<StreamEvent[]> {
    const id = ++this.marks;
    await this.source.mark(id);
    const events: StreamEvent[] = [];
    for (;;) {
      const event = await this.next();
      events.push(event);
      if (event.kind === "mark" && event.id === id) return events;
    }
  }

  acknowledge(): void {
    this.source.acknowledge(this.attachment.position as Position);
  }

  async round(selection: Selection, round: { cursor?: string; milliseconds: number }): Promise<Chunk[]> {
    const chunks: Chunk[] = [];
    for await (const chunk of this.source.read(selection, round)) chunks.push(chunk);
    return chunks;
  }

  /** Reads a table in as many rounds as it takes. */
  async read(selection: Selection, milliseconds = 1000): Promise<Cell[][]> {
    const chunks: Chunk[] = [];
    while (chunks.at(-1)?.progress !== 1) {
      chunks.push(...(await this.round(selection, { cursor: chunks.at(-1)?.cursor, milliseconds })));
      const { cursor, progress } = chunks.at(-1) as Chunk;
      expect(progress === 1 || cursor !== undefined, "a round ends with a cursor or the last chunk").toBe(
        true,
      );
    }
    expect(chunks.filter(({ progress }) => progress >= 1)).toHaveLength(1);
    return rowsOf(chunks.map(({ batch }) => batch));
  }

  close(): Promise<void> {
    return this.source.close();
  }
}
