import { expect, onTestFinished, test } from "vitest";
import { startChromium } from "../../tools/browser.ts";
import { streaming } from "../support/scenario.ts";
import { monitorUrl } from "./support.ts";

const MARKUP = "<b id=bold>notes<i>";

test("the dashboard follows a pipeline in a browser, and shows names as text", {
  timeout: 300_000,
}, async () => {
  const browser = await startChromium();
  onTestFinished(() => browser.close());
  const { source, rowsift } = await streaming({
    given: `create table orders (id int primary key, region text); create table "${MARKUP}" (id int primary key);
            insert into orders values (1, 'eu'), (2, 'eu'), (3, 'us')`,
    tables: { orders: { where: "region = 'eu'" }, [MARKUP]: {} },
    config: { monitor: { port: 0, token: "sesame" } },
  });
  const url = monitorUrl(rowsift);
  const page = await browser.newPage({ httpCredentials: { username: "", password: "sesame" } });
  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => complaints.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || complaints.push(request.url()));
  await page.goto(url);
  const orders = () =>
    page.locator("#tables tr", { hasText: "public.orders" }).locator("td").allTextContents();
  const condition = () => page.getByRole("status").textContent();

  await expect.poll(condition).toBe("streaming");
  await source.run(`update orders set region = 'eu' where id = 3;
                    insert into orders values (4, 'us'), (5, 'us'), (6, 'eu'); drop table "${MARKUP}"`);
  await expect
    .poll(orders)
    .toEqual(["public.orders", "streaming", expect.stringContaining("'eu'"), "4", "2", "2", "1", "0"]);
  await expect.poll(condition).toBe("1 table failed");
  expect(await page.locator("#errors").textContent()).toContain(`public.${MARKUP}: TABLE_DROPPED`);
  expect(await page.locator("#errors").textContent()).toContain("Bring it back");
  expect(await page.locator("#bold").count()).toBe(0);
  await expect.poll(() => page.locator("#throughput .kept, #lag .lagSeconds").count()).toBe(4);

  await page.getByRole("searchbox").fill("ORD");
  expect(await page.locator("#tables tr").count()).toBe(1);
  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  expect(await background()).toBe("rgb(245, 246, 248)");
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).toBe("rgb(15, 18, 23)");
  expect(complaints).toEqual([]);

  await rowsift.stop();
  await expect.poll(condition).toBe("rowsift does not answer");
});
