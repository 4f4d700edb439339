import { setImmediate as breathe } from "node:timers/promises";
import type pg from "pg";
import { COPY_DATA, FRAME_HEADER } from "../../drivers/postgres/copy-out.ts";
import { Wakeup } from "../../model/wakeup.ts";

const COPY_DONE = Buffer.from([0x63, 0, 0, 0, 4]);
/** Enough to keep the server busy while this process attends to the source. */
const MOST_UNSENT_BYTES = 8 << 20;

/** Runs statements of which the last is a COPY FROM STDIN. The data does not wait for the server's answer. */
export async function copyIn(client: pg.Client, sql: string, chunks: Iterable<Buffer>): Promise<void> {
  const wakeup = new Wakeup();
  let sent = false;
  let outcome: { error?: unknown } | undefined;
  const settle = (result: { error?: unknown }) => {
    outcome ??= result;
    wakeup.notify();
  };
  const ignore = () => {};
  client.query({
    submit(connection: pg.Connection) {
      connection.query(sql);
      sent = true;
      wakeup.notify();
    },
    handleCopyInResponse: ignore,
    handleCommandComplete: ignore,
    handleError: (error: unknown) => settle({ error }),
    handleReadyForQuery: () => settle({}),
  } as pg.Submittable);
  while (!sent && !outcome) await wakeup.wait();

  const socket = client.connection.stream;
  let count = 0;
  for (const chunk of chunks) {
    if (count++ > 0) await breathe();
    while (socket.writableLength > MOST_UNSENT_BYTES && !outcome) await wakeup.wait();
    if (outcome) break;
    const header = Buffer.alloc(FRAME_HEADER, COPY_DATA);
    header.writeInt32BE(chunk.length + 4, 1);
    socket.cork();
    socket.write(header);
    socket.write(chunk, () => wakeup.notify());
    socket.uncork();
  }
  if (!outcome) socket.write(COPY_DONE);
  while (!outcome) await wakeup.wait();
  if (outcome.error) throw outcome.error;
}
