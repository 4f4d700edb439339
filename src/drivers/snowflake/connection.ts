import type * as Sdk from "snowflake-sdk";
import type { Endpoint } from "../../model/connector.ts";
import { RowsiftError } from "../../model/errors.ts";
import { type Address, addressOf, readPrivateKey } from "./address.ts";
import { Refusal, translate, translateLogin } from "./errors.ts";
import { quoteTyped } from "./quote.ts";
import { loadSdk } from "./sdk.ts";

export type Row = (string | null)[];

export interface Result {
  columns: { name: string; type: string }[];
  rows: Row[];
}

/** An account or a user can have other defaults for each of these. */
const SESSION = `alter session set autocommit = true, quoted_identifiers_ignore_case = false, timezone = 'UTC',
  date_input_format = 'AUTO', time_input_format = 'AUTO', timestamp_input_format = 'AUTO',
  time_output_format = 'HH24:MI:SS.FF6', timestamp_output_format = 'YYYY-MM-DD HH24:MI:SS.FF6 TZH:TZM',
  timestamp_ntz_output_format = 'YYYY-MM-DD HH24:MI:SS.FF6', error_on_nondeterministic_merge = true,
  abort_detached_query = true, multi_statement_count = 1, rows_per_resultset = 0`;
const LOGOUT_MILLISECONDS = 2000;

/** One session. Every value comes as text. A failure is a RowsiftError or a Refusal. */
export class Connection {
  private constructor(
    private readonly inner: Sdk.Connection,
    readonly address: Address,
    private readonly signal: AbortSignal,
  ) {}

  /** Needs no running warehouse. */
  static async open(endpoint: Endpoint, signal: AbortSignal): Promise<Connection> {
    const address = addressOf(endpoint);
    const key = readPrivateKey(address.privateKeyFile, endpoint.privateKeyPassphrase);
    // The engine does the retrying, and says so. The SDK would be silent for minutes.
    const retries = { sfRetryMaxLoginRetries: 1, sfRetryMaxNumRetries: 2, sfRetryStartingSleepTime: 0.25 };
    const inner = (await loadSdk()).createConnection({
      ...retries,
      accessUrl: address.accessUrl,
      account: address.account,
      username: address.user,
      role: address.role,
      database: address.database,
      authenticator: "SNOWFLAKE_JWT",
      privateKey: key.export({ format: "pem", type: "pkcs8" }) as string,
      application: "rowsift",
      clientSessionKeepAlive: true,
      rowMode: "array",
      fetchAsString: ["Boolean", "Number", "Date", "JSON", "Buffer"],
      jsTreatIntegerAsBigInt: true,
      representNullAsStringNull: false,
    });
    await untilAborted<void>(signal, (resolve, reject) => {
      inner.connect((error) => (error ? reject(translateLogin(error, address)) : resolve()));
    });
    const connection = new Connection(inner, address, signal);
    try {
      await connection.run(SESSION);
      await connection.use("database", address.database);
      if (address.warehouse) await connection.use("warehouse", address.warehouse);
      return connection;
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  async run(sql: string): Promise<Result> {
    const { statement, rows } = await this.execute(sql, false);
    const columns = (statement.getColumns() ?? []).map((each) => ({
      name: each.getName(),
      type: each.getType(),
    }));
    return { columns, rows };
  }

  /** For a result of any size. */
  async *stream(sql: string): AsyncGenerator<Row> {
    const { statement } = await this.execute(sql, true);
    try {
      yield* statement.streamRows();
    } catch (error) {
      throw translate(error, this.address);
    }
  }

  /** Snowflake rolls back what the session left open. */
  close(): Promise<void> {
    return untilAborted<void>(AbortSignal.timeout(LOGOUT_MILLISECONDS), (resolve) => {
      this.inner.destroy(() => resolve());
    }).catch(() => {});
  }

  private execute(sqlText: string, streamResult: boolean) {
    return untilAborted<{ statement: Sdk.RowStatement; rows: Row[] }>(this.signal, (resolve, reject) => {
      this.inner.execute({
        sqlText,
        streamResult,
        complete: (error, statement, rows) =>
          error
            ? reject(translate(error, this.address, statement?.getQueryId()))
            : resolve({ statement, rows: rows ?? [] }),
      });
    });
  }

  /** A login succeeds without the database or warehouse that it names, so each is asked for. */
  private async use(kind: "database" | "warehouse", name: string): Promise<void> {
    try {
      await this.run(`use ${kind} ${quoteTyped(name)}`);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new RowsiftError({
        code: `${kind.toUpperCase()}_MISSING`,
        cause: `Snowflake has no ${kind} ${quoteTyped(name)} that ${this.address.user} may use.`,
        remedy: "Correct its name, or have an administrator run what `rowsift check --sql` prints.",
      });
    }
  }
}

function untilAborted<T>(
  signal: AbortSignal,
  start: (resolve: (value: T) => void, reject: (error: unknown) => void) => void,
): Promise<T> {
  let abort = () => {};
  return new Promise<T>((resolve, reject) => {
    signal.throwIfAborted();
    abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    start(resolve, reject);
  }).finally(() => signal.removeEventListener("abort", abort));
}
