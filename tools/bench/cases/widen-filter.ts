import type { Bench, Measurement } from "../case.ts";
import { assertCopied, CUSTOMERS, shop } from "../orders.ts";

const keeping = (percent: number) => `customer < ${(CUSTOMERS * percent) / 100}`;

/** A filter goes from half the table to 51% of it. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const pipeline = bench.pipeline({ source: source.url, tables: { orders: { where: keeping(50) } } });
  const load = await pipeline.runOnce();

  pipeline.configure({ tables: { orders: { where: keeping(51) } } });
  const widening = await pipeline.runOnce();
  await assertCopied(source, pipeline, keeping(51));

  // A second journal would mean a second load, whose rows no journal counts.
  const journals = await pipeline.query(`select schema_name, table_name from duckdb_tables()
    where table_name like 'orders_JOURNAL_%'`);
  if (journals.length !== 1) throw new Error("Widening the filter loaded the table again.");
  const [{ schema_name, table_name }] = journals;
  const [{ written }] = await pipeline.query(
    `select count(*) as written from "${schema_name}"."${table_name}"`,
  );
  const note = `wrote ${written} rows, ${((Number(written) / rows) * 100).toFixed(2)}% of the table`;
  return [
    {
      what: "widen by 1%",
      rows,
      ...widening,
      beside: { what: "the first load", seconds: load.seconds },
      note,
    },
  ];
}
