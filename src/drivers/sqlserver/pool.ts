import type { Endpoint } from "../../model/connector.ts";
import { type Address, addressOf } from "./address.ts";
import { connectionLost } from "./errors.ts";
import { Session } from "./session.ts";

const BEGIN = "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION";
/** Some errors end the transaction by themselves. */
const END = "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

/** A session on loan. */
export interface Loan {
  session: Session;
  /** Starts a SNAPSHOT transaction, which takes no row locks and lasts until `release`. */
  begin(): Promise<void>;
  release(): Promise<void>;
}

/** Opens as many sessions as are in use at once, and keeps them. */
export class Pool {
  private parsed?: Address;
  private readonly all = new Set<Session>();
  private readonly idle: Session[] = [];

  constructor(
    private readonly endpoint: Endpoint,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => this.closeAll(), { once: true });
  }

  /** Read on first use, since it may take reading a file. */
  get address(): Address {
    this.parsed ??= addressOf(this.endpoint);
    return this.parsed;
  }

  async borrow(): Promise<Loan> {
    const session = await this.take();
    let begun = false;
    return {
      session,
      begin: async () => {
        begun = true;
        await session.query({ sql: BEGIN });
      },
      release: async () => {
        if (begun) await session.query({ sql: END }).catch(() => session.close());
        this.idle.push(session);
      },
    };
  }

  async use<Result>(work: (loan: Loan) => Promise<Result>): Promise<Result> {
    const loan = await this.borrow();
    try {
      return await work(loan);
    } finally {
      await loan.release();
    }
  }

  snapshot<Result>(work: (session: Session) => Promise<Result>): Promise<Result> {
    return this.use(async ({ session, begin }) => {
      await begin();
      return work(session);
    });
  }

  private async take(): Promise<Session> {
    if (this.signal.aborted) throw connectionLost(this.address.place);
    for (let session = this.idle.pop(); session; session = this.idle.pop()) {
      if (!session.closed) return session;
      this.all.delete(session);
    }
    const session = new Session(this.address);
    this.all.add(session);
    try {
      await session.open();
      return session;
    } catch (error) {
      session.close();
      this.all.delete(session);
      throw error;
    }
  }

  private closeAll(): void {
    for (const session of this.all) session.close();
  }
}
