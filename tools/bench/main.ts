import { readdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { basename } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { Bench, type Case, type Measurement } from "./case.ts";
import { summarize } from "./report.ts";

const FIRST = "postgres-duckdb";
const files = readdirSync(new URL("cases", import.meta.url)).map((file) => basename(file, ".ts"));
const names = [...new Set([FIRST, ...files])];

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("It must be a positive number.");
}

const { only, scale, runs } = new Command("npm run bench --")
  .addOption(new Option("--only <case...>", "run only these cases").choices(names).default(names, "all"))
  .option("--scale <factor>", "multiply the numbers of rows and tables", positive, 1)
  .option("--runs <count>", "run each case this often, and print medians", positive, 1)
  .parse()
  .opts<{ only: string[]; scale: number; runs: number }>();

console.log(
  `${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.version}, scale ${scale}.`,
);
console.log(
  "rowsift's times are those of the whole command, start-up included. Each copy is checked against its source.",
);

for (const name of only) {
  console.log(`\n${name}`);
  const measure: Case = (await import(`./cases/${name}.ts`)).default;
  const results: Measurement[][] = [];
  for (let run = 0; run < runs; run++) {
    const bench = new Bench(scale, run);
    results.push(await measure(bench).finally(() => bench.close()));
  }
  for (const index of results[0].keys()) console.log(summarize(results.map((result) => result[index])));
}
