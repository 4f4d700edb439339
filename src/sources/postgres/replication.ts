import { once } from "node:events";
import type pg from "pg";
import { type ConnectOptions, connect, disconnect } from "../../drivers/postgres/connect.ts";
import { COPY_DATA, CopyOut } from "../../drivers/postgres/copy-out.ts";
import { connectionLost, sqlState, translate } from "../../drivers/postgres/errors.ts";
import { quoteName, quoteText } from "../../drivers/postgres/quote.ts";
import { logGap, RowsiftError } from "../../model/errors.ts";
import { formatLsn } from "./lsn.ts";

const STATUS_MILLISECONDS = 1000;
/** A sender that is busy skipping a large transaction is silent for half its own timeout. */
const SILENCE_MILLISECONDS = 90_000;
const TERMINATE = Buffer.from([0x58, 0, 0, 0, 4]);

/** The connection that streams a slot. It keeps itself alive however slowly its frames are taken. */
export class Replication {
  private readonly copy: CopyOut;
  private readonly timer: NodeJS.Timeout;
  private started = false;
  private closing?: Promise<void>;
  private readonly abort = () => void this.close();

  private constructor(
    private readonly client: pg.Client,
    private readonly signal: AbortSignal,
    private readonly slot: string,
    publications: string[],
    private acknowledged: bigint,
  ) {
    const names = quoteText(publications.map(quoteName).join(","));
    this.copy = new CopyOut(
      client,
      `START_REPLICATION SLOT ${quoteName(slot)} LOGICAL ${formatLsn(acknowledged)} (proto_version '1', publication_names ${names})`,
      true,
    );
    this.timer = setInterval(() => this.tick(), STATUS_MILLISECONDS);
    signal.addEventListener("abort", this.abort);
  }

  static async start(options: ConnectOptions, slot: string, publications: string[], after: bigint) {
    const client = await connect({ ...options, replication: true, setup: "set lock_timeout = 0" });
    return new Replication(client, options.signal, slot, publications, after);
  }

  async take(linger: number): Promise<Buffer> {
    const frames = await this.copy.take(linger).catch((error: unknown) => {
      throw this.explain(error);
    });
    if (!frames || this.closing) throw connectionLost("source");
    if (!this.started) {
      this.started = true;
      this.report(true);
    }
    return frames;
  }

  acknowledge(lsn: bigint): void {
    if (lsn <= this.acknowledged) return;
    this.acknowledged = lsn;
    this.report(false);
  }

  /** Tells the server what is durable. Its reply, if asked for, says how far it has read. */
  report(askReply: boolean): void {
    if (!this.started || this.closing) return;
    const frame = Buffer.alloc(39);
    frame[0] = COPY_DATA;
    frame.writeInt32BE(38, 1);
    frame.write("r", 5);
    for (const at of [6, 14, 22]) frame.writeBigUInt64BE(this.acknowledged, at);
    frame.writeBigInt64BE(BigInt(Date.now() - Date.UTC(2000, 0)) * 1000n, 30);
    frame[38] = askReply ? 1 : 0;
    this.client.connection.stream.write(frame);
  }

  /** Waits briefly for the server to hang up, so that it has the last report and has freed the slot. */
  close(): Promise<void> {
    this.closing ??= (async () => {
      clearInterval(this.timer);
      this.signal.removeEventListener("abort", this.abort);
      const socket = this.client.connection.stream;
      if (!socket.destroyed) {
        this.copy.discard();
        socket.write(TERMINATE);
        await once(socket, "close", { signal: AbortSignal.timeout(2000) }).catch(() => {});
      }
      disconnect(this.client);
    })();
    return this.closing;
  }

  private tick(): void {
    if (this.copy.backedUp) this.copy.heardAt = Date.now();
    if (Date.now() - this.copy.heardAt > SILENCE_MILLISECONDS) disconnect(this.client);
    else this.report(true);
  }

  private explain(error: unknown): unknown {
    const state = sqlState(error);
    if (state === "55006") {
      return new RowsiftError({
        code: "SLOT_IN_USE",
        cause: `Another connection is reading slot ${this.slot}.`,
        remedy:
          "Stop the other process. If it has crashed, the source frees the slot after wal_sender_timeout.",
        retry: true,
      });
    }
    if (state === "55000" || state === "42704" || state === "58P01") {
      return logGap(`Slot ${this.slot} can no longer be read: it, its log or its publication is gone.`);
    }
    return translate(error, "source");
  }
}
