import type pg from "pg";
import { done, errorToken, resultSet } from "./tds.ts";
import { type Parameters, statementsOf, Translation } from "./tsql.ts";

/** SQL Server's error numbers for PostgreSQL's states. */
const ERRORS: Record<string, number> = {
  "22012": 8134,
  "22P02": 245,
  "23505": 2627,
  "40P01": 1205,
  "42601": 102,
  "42703": 207,
  "42883": 195,
  "42P01": 208,
  "55P03": 1222,
};

/** Statements that PostgreSQL has under another form, by their translated text. */
const REWRITES: [RegExp, string][] = [
  [/^set lock_timeout (\d+)/i, "set lock_timeout = $1"],
  [/^set .*/is, ""],
  [/^alter database .* set change_tracking = on.*/i, "update sys.settings set tracking = true"],
  [/^alter database .* set allow_snapshot_isolation on/i, "update sys.settings set snapshots = 1"],
  [/^alter table (.*) (enable|disable) change_tracking/i, "call $2_tracking($$t$$$1$$t$$)"],
  [/^drop table (.*)/i, "call disable_tracking($$t$$$1$$t$$); drop table $1"],
  [/^exec sp_rename '(.*)\.(.*)' , '(.*)' , 'column'/i, "alter table $1 rename $2 to $3"],
  [/^exec sp_rename '(.*)' , '(.*)'/i, "alter table $1 rename to $2"],
  [/^create user .*/i, ""],
];

class Refusal extends Error {
  constructor(readonly number: number) {
    super("Refused.");
  }
}

function permissionChange([, verb, list, target, principal]: string[]): string {
  const object = /^schema/i.test(target) ? "null::int" : `$t$${target}$t$::regclass::int`;
  const rows = list
    .split(" , ")
    .map((each) => `('${principal.replaceAll('"', "")}', ${object}, upper('${each}'))`);
  return /grant/i.test(verb)
    ? `insert into grants values ${rows}`
    : `delete from grants where grants::text in (select given::text from (values ${rows}) as given)`;
}

/** One session's statements, run by PostgreSQL. Its REPEATABLE READ is snapshot isolation. */
export class Backend {
  private snapshots = false;
  /** While in a transaction: how much of `alterations` had happened when it began. */
  private began?: number;
  private altering: string[] = [];

  constructor(
    private readonly client: pg.Client,
    private readonly login: string,
    /** The names in each DDL statement that this database has committed. */
    private readonly alterations: string[],
    /** Runs a statement about the whole server, if it is one. */
    private readonly administer: (sql: string) => Promise<boolean>,
  ) {}

  /** Any error ends the batch and its transaction, as under XACT_ABORT. */
  async run(batch: string, parameters: Parameters): Promise<Buffer[]> {
    const tokens = [];
    try {
      for (const statement of statementsOf(batch)) {
        const result = await this.execute(new Translation(statement, parameters));
        const types = result?.fields?.map(({ dataTypeID }: pg.FieldDef) => dataTypeID) ?? [];
        if (types.length > 0) tokens.push(resultSet(types, result?.rows ?? []));
        if (this.began === undefined) this.alterations.push(...this.altering.splice(0));
      }
      return [...tokens, done()];
    } catch (error: any) {
      await this.end("rollback");
      return [...tokens, errorToken(error.number ?? ERRORS[error.code] ?? 50000, error.message), done(true)];
    }
  }

  private async execute({ sql, names, domains }: Translation): Promise<any> {
    const level = /^set transaction isolation level (\w+)/i.exec(sql);
    if (level) this.snapshots = /snapshot/i.test(level[1]);
    if (/^begin tran/i.test(sql)) return this.begin();
    if (/^commit/i.test(sql)) return this.end("commit");
    if (/^(if @@trancount > 0 )?rollback/i.test(sql)) return this.end("rollback");
    if (this.login !== "sa" && !/^(select|set) /i.test(sql)) throw new Refusal(229);
    if (await this.administer(sql)) return;

    // Error 3961: metadata is not versioned, so a snapshot cannot read a table altered since it began.
    const table = /^(?:alter|truncate|drop) table (?:\S+\.)?"?([^\s"]+)/i.exec(sql)?.[1];
    if (table) this.altering.push(table);
    const missed = this.snapshots && this.began !== undefined ? this.alterations.slice(this.began) : [];
    if (missed.some((name) => names.has(name))) throw new Refusal(3961);

    // Error 3952: a snapshot reads no table until the database allows it.
    if (this.snapshots && names.has("dbo")) {
      const { rows } = await this.client.query("select from settings where snapshots = 1");
      if (rows.length === 0) throw new Refusal(3952);
    }

    for (const domain of domains) await this.client.query(domain);
    const permission = /^(grant|revoke) (.*) on (.*) (?:to|from) (.*)/i.exec(sql);
    const rewrite = REWRITES.find(([pattern]) => pattern.test(sql));
    const text = permission ? permissionChange(permission) : rewrite ? sql.replace(...rewrite) : sql;
    if (text) return this.client.query({ text, rowMode: "array" });
  }

  private async begin(): Promise<void> {
    this.began = this.alterations.length;
    await this.client.query(this.snapshots ? "begin isolation level repeatable read" : "begin");
  }

  private async end(verb: "commit" | "rollback"): Promise<void> {
    if (verb === "rollback") this.altering = [];
    if (this.began !== undefined) await this.client.query(verb);
    this.began = undefined;
  }
}
