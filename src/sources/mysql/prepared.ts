const LIMIT_BYTES = 64 << 20;

/** An XA transaction's rows are logged when it is prepared, and count only once it commits. */
export class PreparedTransactions {
  /** The events of the one that is being logged now. */
  private current?: Buffer[];
  private xid = "";
  private readonly waiting = new Map<string, Buffer[]>();
  private bytes = 0;
  collecting = false;

  start(): void {
    this.collecting = true;
    this.current = [];
  }

  add(event: Buffer): void {
    if (!this.current) return;
    this.current.push(Buffer.from(event));
    this.bytes += event.length;
    if (this.bytes > LIMIT_BYTES) this.spoil();
  }

  /** Gives up on the rows of the one that is being logged. */
  spoil(): void {
    this.release(this.current ?? []);
    this.current = undefined;
  }

  name(xid: string): void {
    this.xid = xid;
  }

  /** Returns its xid. */
  prepare(): string {
    if (this.current) this.waiting.set(this.xid, this.current);
    this.current = undefined;
    this.collecting = false;
    return this.xid;
  }

  /** Undefined if it was too large to keep, or was prepared before the stream began. */
  take(xid: string): Buffer[] | undefined {
    const events = this.waiting.get(xid);
    this.waiting.delete(xid);
    if (events) this.release(events);
    return events;
  }

  private release(events: Buffer[]): void {
    for (const event of events) this.bytes -= event.length;
  }
}
