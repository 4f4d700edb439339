import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { sorted } from "../support/rows.ts";
import type { Scenario } from "../support/scenario.ts";
import { Session } from "../support/sources/postgres.ts";

/** Orders up to 50 cross the filter, and are re-read for their large notes. The rest never match. */
export const BANK = {
  given: `
    create table accounts (id int primary key, balance int, pin text);
    create table transfers (id serial primary key, amount int);
    create table orders (id int primary key, region text, note text);
    alter table orders alter note set storage external;
    insert into accounts select id, 0, 'PRIVATE' from generate_series(1, 1000) id;
    insert into orders select id, 'us', case when id <= 50 then repeat(md5(id::text), 100) else 'PRIVATE' end
    from generate_series(1, 100) id`,
  tables: {
    accounts: { columns: { exclude: ["pin"] } },
    transfers: {},
    orders: { where: "region = 'eu'" },
  },
  config: { journal: { retain: "forever" } },
};

const TRANSACTION = `
  \\set account random(1, 1000)
  \\set amount random(1, 99)
  \\set order random(1, 100)
  begin;
  update accounts set balance = balance + :amount where id = :account;
  insert into transfers (amount) values (:amount);
  update orders set region = case when region = 'us' and id <= 50 then 'eu' else 'us' end where id = :order;
  commit;`;

/** Starts pgbench, and returns once it writes. `stop` gives its summary, and throws if it met an error. */
export async function startPgbench(
  { source }: Pick<Scenario, "source">,
  url = source.url,
  script = TRANSACTION,
  rate = 50,
) {
  const flags = [
    "--no-vacuum",
    "--client=2",
    `--rate=${rate}`,
    "--time=3600",
    "--latency-limit=2000",
    "--file=-",
  ];
  const finished = promisify(execFile)(join(source.server.bin, "pgbench"), [...flags, url]);
  finished.catch(() => {});
  finished.child.stdin?.end(script);
  onTestFinished(() => void finished.child.kill("SIGKILL"));
  const transfers = () => ask(url, "select count(*) from transfers");
  const before = await transfers();
  await expect.poll(transfers).not.toEqual(before);
  return {
    /** For when its server goes away. */
    ended: finished.catch(() => {}),
    async stop(): Promise<string> {
      // This is how pgbench learns that its time is up.
      finished.child.kill("SIGALRM");
      return (await finished).stdout;
    },
  };
}

/** On a connection of its own, as tests restart servers. */
export async function ask(url: string, sql: string) {
  const session = await Session.open(url);
  return session.query(sql).finally(() => session.close());
}

export async function expectWholeTransactions({ destination }: Pick<Scenario, "destination">): Promise<void> {
  const [[balances, amounts]] = await destination.query(
    "select (select sum(balance) from public.accounts), (select coalesce(sum(amount), 0) from public.transfers)",
  );
  expect(balances).toBe(amounts);
}

export async function expectEqualAndPrivate({ source, destination, rowsift }: Scenario, url = source.url) {
  for (const [table, select] of Object.entries({
    accounts: "select id, balance from accounts",
    transfers: "table transfers",
    orders: "select * from orders where region = 'eu'",
  })) {
    expect(await destination.rows(table)).toEqual(sorted(await ask(url, select)));
  }
  expect((await destination.journalKeys("orders")).filter((id) => Number(id) > 50)).toEqual([]);
  expect(await destination.everything()).not.toContain("PRIVATE");
  expect(rowsift.output).not.toMatch(new RegExp(`PRIVATE|${source.password}|INTERNAL`));
}

/** For a pipeline that had loaded the bank before pgbench began. */
export async function expectPromisesKept(stage: Scenario, url = stage.source.url): Promise<void> {
  await expectEqualAndPrivate(stage, url);
  const journalled = (await stage.destination.journal("transfers")).map((change) => change.slice(1));
  expect(sorted(journalled)).toEqual(sorted(await ask(url, "table transfers")));
}
