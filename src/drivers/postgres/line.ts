import type { Socket } from "node:net";
import type pg from "pg";
import { hasCode } from "../../model/errors.ts";
import { NO_PRIVILEGE, sqlState } from "./errors.ts";

/** The server's end of a connection. Process ids are reused, hence the time. */
export interface Backend {
  pid: string;
  startedAt: string;
}

export const OWN_BACKEND = `select pid::text, backend_start::text as "startedAt" from pg_stat_get_activity(pg_backend_pid())`;

/** By server: the backends of connections that we cut. A dead network tells them nothing of it. */
const abandoned = new Map<string, Set<Backend>>();
const MOST_ABANDONED = 100;

/** Left alone, they would keep their locks and their slot from the connections that follow them. */
export async function endAbandoned(client: pg.Client, server: string): Promise<void> {
  const backends = [...(abandoned.get(server) ?? [])];
  if (backends.length === 0) return;
  // A role that may not signal its own sessions has to wait for the server's timeouts.
  await client
    .query(
      `select pg_terminate_backend(pid) from unnest($1::int[], $2::timestamptz[]) as gone(pid, backend_start)
     join pg_stat_activity using (pid, backend_start)`,
      [backends.map(({ pid }) => pid), backends.map(({ startedAt }) => startedAt)],
    )
    .catch((error: unknown) => {
      if (sqlState(error) !== NO_PRIVILEGE) throw error;
    });
  for (const backend of backends) abandoned.get(server)?.delete(backend);
}

/**
 * Tells a slow statement from a connection that has died in silence. TCP keepalive cannot: a proxy
 * answers it, and it sleeps while data is unacknowledged. So a second connection asks the server.
 */
export class Line {
  private readonly socket: Socket;
  private checking = false;

  constructor(
    client: pg.Client,
    private readonly server: string,
    readonly backend: Backend,
    /** Milliseconds of silence that call for a check. */
    readonly patience: number,
    private readonly openAnother: () => Promise<pg.Client>,
  ) {
    this.socket = client.connection.stream as Socket;
    this.socket.removeAllListeners("timeout").setTimeout(patience);
    this.socket.on("timeout", async () => {
      const { readyForQuery } = client as pg.Client & { readyForQuery: boolean };
      if (!readyForQuery && !this.socket.isPaused()) await this.check();
      if (!this.socket.destroyed) this.socket.setTimeout(patience);
    });
  }

  cut(): void {
    this.socket.destroy();
    const backends = abandoned.get(this.server) ?? new Set();
    if (backends.size < MOST_ABANDONED) abandoned.set(this.server, backends.add(this.backend));
  }

  /** For a connection that owes us an answer. Cuts it unless the server is at work on that. */
  async check(): Promise<void> {
    if (this.checking) return;
    this.checking = true;
    const { socket } = this;
    const heard = socket.bytesRead;
    let other: pg.Client | undefined;
    try {
      other = await this.openAnother();
      const working = await other.query(
        `select from pg_stat_activity
         where pid = $1 and backend_start = $2 and wait_event_type is distinct from 'Client'`,
        [this.backend.pid, this.backend.startedAt],
      );
      if (working.rowCount || socket.bytesRead !== heard) return;
      this.cut();
      await endAbandoned(other, this.server);
    } catch (error) {
      // A server that refuses one more login is still there.
      if (!hasCode(error, "LOGIN_FAILED") && socket.bytesRead === heard) this.cut();
    } finally {
      this.checking = false;
      other?.end().catch(() => {});
    }
  }
}
