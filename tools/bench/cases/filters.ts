import type { Bench, Measurement } from "../case.ts";
import { assertCopied, CUSTOMERS, changeOrders, shop } from "../orders.ts";

/** Every row passes every term, so all 20 are evaluated and the destination's work stays the same. */
const TWENTY_TERMS = [
  "id >= 0",
  "id <> 999999999",
  "customer >= 0",
  `customer < ${CUSTOMERS}`,
  "region in ('eu', 'us', 'apac', 'latam')",
  "region <> 'test'",
  "status is not null",
  "status not in ('void', 'draft')",
  "amount >= 0",
  "amount < 50000.50",
  "quantity between 1 and 20",
  "quantity <> 99",
  "weight >= 0",
  "paid is not null",
  "created_at >= '2029-01-01 00:00+00'",
  "created_at < '2040-01-01 00:00+00'",
  "ship_on > '2029-06-30'",
  "token is not null",
  "note like 'Leave%'",
  "note not like 'Test%'",
].join(" and ");

/** What a filter costs in a catch-up, and what a narrow one saves. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const filters = [undefined, TWENTY_TERMS, `customer < ${CUSTOMERS / 100}`];
  const pipelines = filters.map((where) =>
    bench.pipeline({ source: source.url, tables: { orders: { where } } }),
  );
  const runAll = () => bench.inTurn(...pipelines.map((pipeline) => () => pipeline.runOnce()));

  const [plainLoad, , narrowLoad] = await runAll();
  const changes = await changeOrders(bench, source, rows);
  const [plain, twenty, narrow] = await runAll();
  for (const [index, pipeline] of pipelines.entries()) await assertCopied(source, pipeline, filters[index]);

  const beside = { what: "no filter", seconds: plain.seconds };
  return [
    { what: "catch-up, 20 terms", rows: changes, ...twenty, beside },
    { what: "catch-up, 1% kept", rows: changes, ...narrow, beside },
    { what: "load, 1% kept", rows, ...narrowLoad, beside: { ...beside, seconds: plainLoad.seconds } },
  ];
}
