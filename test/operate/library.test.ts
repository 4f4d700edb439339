import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { startPipeline } from "../../src/index.ts";
import { scenario } from "../support/scenario.ts";

const given = `create table orders (id int primary key, region text);
               insert into orders values (1, 'eu'), (2, 'eu'), (3, 'us')`;
const tables = { orders: { where: "region = 'eu'" } };

test("a program runs a config file, and the verbs reach it", async () => {
  const { source, rowsift, expectEqual } = await scenario({ given, tables });
  const pipeline = await startPipeline(rowsift.configFile);
  onTestFinished(() => pipeline.stop());
  await source.run("insert into orders values (4, 'eu')");
  await pipeline.catchUp();
  expect((await pipeline.status()).tables).toMatchObject([{ phase: "streaming", rows: 3 }]);
  expect((await pipeline.verify()).tables).toMatchObject([{ equal: true }]);
  expect((await rowsift.json("status")).running).toBe(true);

  await pipeline.stop();
  await pipeline.ended;
  await expectEqual("orders", tables.orders);
});

test("a wrong config rejects with a code, and leaves nothing running", async () => {
  const { source, directory } = await scenario({ given, tables });
  const config = { source: source.url, destination: `duckdb:${directory}/other.duckdb`, tables: ["odrers"] };
  const wrongName = { usage: true, remedy: expect.stringContaining("orders") };
  await expect(startPipeline(config)).rejects.toMatchObject(wrongName);
  await expect(startPipeline(config)).rejects.toMatchObject(wrongName);
  await expect(startPipeline({ ...config, mask_key: "" })).rejects.toThrow("config.mask_key");
  expect(await source.slots()).toEqual([]);
});

test("the example keeps rows in a destination of its own, and leaves no slot", async () => {
  const { source } = await scenario({ given, tables });
  const example = spawn(process.execPath, ["examples/in-memory.js", source.url, "orders", "region = 'eu'"], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void example.kill());
  let output = "";
  example.stdout.on("data", (text) => {
    output += text;
  });
  const views = () =>
    output
      .split("Press Enter")
      .slice(0, -1)
      .map((view) => view.match(/(?<=')\d(?=')/g)?.sort());
  await expect.poll(views).toEqual([["1", "2"]]);

  await source.run("update orders set region = case id when 3 then 'eu' else 'us' end where id <> 2");
  example.stdin.end("\n");
  expect(await once(example, "close")).toEqual([0, null]);
  expect(views()).toEqual([
    ["1", "2"],
    ["2", "3"],
  ]);
  expect([await source.slots(), await source.publications()]).toEqual([[], []]);
});
