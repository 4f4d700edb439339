import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { scenario } from "../support/scenario.ts";

const PROGRAM = `
import { startPipeline } from "rowsift";
const pipeline = await startPipeline("rowsift.yaml");
await pipeline.catchUp();
const page = await fetch(pipeline.monitorUrl + "page.js");
console.log(page.status, (await pipeline.status()).tables[0].rows);
await pipeline.teardown();`;

test("packed from unbuilt sources, it runs with its declared dependencies alone", async () => {
  const { directory } = await scenario({
    given:
      "create table orders (id int primary key, region text); insert into orders values (1, 'eu'), (2, 'us')",
    tables: { orders: { where: "region = 'eu'" } },
    config: { monitor: { port: 0 } },
  });
  const run = async (cwd: string, command: string, ...args: string[]) =>
    (await promisify(execFile)(command, args, { cwd })).stdout.trim();
  const { files, dependencies, bin } = JSON.parse(readFileSync("package.json", "utf8"));
  const checkout = join(directory, "checkout");
  for (const path of ["package.json", "tsconfig.json", "src", ...files]) {
    if (path !== "dist") cpSync(path, join(checkout, path), { recursive: true });
  }
  symlinkSync(resolve("node_modules"), join(checkout, "node_modules"));
  const tarball = join(checkout, await run(checkout, "npm", "pack", "--silent"));

  // Links stand in for the download of the dependencies.
  const installed = join(directory, "node_modules", "rowsift");
  mkdirSync(installed, { recursive: true });
  await run(installed, "tar", "-xzf", tarball, "--strip-components=1");
  for (const name of Object.keys(dependencies)) {
    const link = join(directory, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve("node_modules", name), link);
  }

  const rowsift = (...args: string[]) =>
    run(directory, process.execPath, join(installed, bin.rowsift), ...args);
  await rowsift("run", "--once");
  expect(await rowsift("verify")).toContain("equal");
  writeFileSync(join(directory, "program.mjs"), PROGRAM);
  expect(await run(directory, process.execPath, "program.mjs")).toBe("200 1");
});
