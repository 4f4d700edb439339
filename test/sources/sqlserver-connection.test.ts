import { createSocket } from "node:dgram";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { addressOf } from "../../src/drivers/sqlserver/address.ts";
import { quoteText } from "../../src/drivers/sqlserver/quote.ts";
import { sqlServerSource } from "../support/sources/sqlserver.ts";
import { Follower } from "./follower.ts";
import { create } from "./sqlserver/cases.ts";
import { syntaxErrors } from "./sqlserver/parser.ts";

async function server() {
  const database = await sqlServerSource()();
  onTestFinished(() => database.close());
  const { name, password, server } = database;
  /** Gives the default schema, or the error. */
  async function connect(
    query: string,
    { login = `${name}:${password}`, place = `127.0.0.1:${server.port}/${name}` } = {},
  ) {
    const { source } = new Follower({ ...database, url: `sqlserver://${login}@${place}?${query}` }, create);
    const outcome = await source
      .inspect(() => true)
      .then(
        ({ defaultSchema }) => defaultSchema,
        (error) => error,
      );
    expect(JSON.stringify(outcome)).not.toContain(password);
    return outcome;
  }
  return { ...database, connect, root: `sslrootcert=${server.certificate}` };
}

test("by default the certificate's signer and name are both checked", async () => {
  const { connect, root } = await server();

  expect(await connect("servername=localhost")).toMatchObject({
    code: "TLS_FAILED",
    cause: expect.stringContaining("SELF_SIGNED"),
  });
  expect(await connect(`${root}&servername=other`)).toMatchObject({
    code: "TLS_FAILED",
    cause: expect.stringContaining("ALTNAME"),
  });
  expect(await connect(`${root}&servername=localhost`)).toBe("dbo");
  expect(await connect("sslmode=require")).toBe("dbo");
});

test("a server that declines TLS is sent no password, unless the URL allows it", async () => {
  const made = await server();
  const logins = made.server.loginsSeen;
  made.server.offersTls = false;
  onTestFinished(() => {
    made.server.offersTls = true;
  });

  expect(await made.connect("")).toMatchObject({ code: "TLS_FAILED" });
  expect(await made.connect("sslmode=require")).toMatchObject({ code: "TLS_FAILED" });
  expect(made.server.loginsSeen).toBe(logins);
  expect(await made.connect("sslmode=prefer")).toBe("dbo");
  expect(await made.connect("sslmode=disable")).toBe("dbo");
});

test("a wrong password and a wrong database are told apart", async () => {
  const {
    connect,
    name,
    server: { port },
  } = await server();

  expect(await connect("sslmode=disable", { login: `${name}:wrong` })).toMatchObject({
    code: "LOGIN_FAILED",
    retry: false,
  });
  expect(await connect("sslmode=disable", { place: `127.0.0.1:${port}/nowhere` })).toMatchObject({
    code: "DATABASE_UNAVAILABLE",
  });
});

test("a named instance is found through SQL Server Browser", async () => {
  const {
    connect,
    name,
    server: { port },
  } = await server();
  // The protocol fixes the port. If something else has it, the test fails before it asks.
  const browser = createSocket("udp4").bind(1434, "127.0.0.1");
  await once(browser, "listening");
  onTestFinished(() => void browser.close());
  const answer = `\x05\0\0ServerName;TEST;InstanceName;SHOP;IsClustered;No;Version;16.0;tcp;${port};;`;
  browser.on("message", (_, sender) => browser.send(answer, sender.port, sender.address));

  expect(await connect("sslmode=disable", { place: `127.0.0.1\\shop/${name}` })).toBe("dbo");
  expect(await connect("sslmode=disable&instance=SHOP", { place: `127.0.0.1/${name}` })).toBe("dbo");
  expect(await connect("sslmode=disable&instance=OTHER", { place: `127.0.0.1/${name}` })).toMatchObject({
    code: "CONNECTION_FAILED",
    remedy: expect.stringContaining("instance's name"),
  });
});

test.each([
  ["sqlserver://app:hunter2@db", "lacks a host, a user or a database"],
  ["sqlserver://app:hunter2%@db/shop", "cannot be read"],
  ["sqlserver://app:hunter2@db:1433/shop?instance=A", "both a port and an instance"],
  ["sqlserver://app@db/shop?password=hunter2", "unknown parameter"],
  ["sqlserver://app:hunter2@db/shop?sslmode=yes", "unknown sslmode"],
])("%s is refused", (url, cause) => {
  const read = () => addressOf({ url, directory: "." });
  expect(read).toThrow(cause);
  expect(read).not.toThrow("hunter2");
});

test("a backslash before a line break survives in a literal", () => {
  expect(quoteText("it's\\\né")).toBe("(N'it''s\\' + N'\né')");
  expect(quoteText("plain")).toBe("'plain'");
});

test("the parser that checks rowsift's statements rejects what SQL Server would", () => {
  expect(syntaxErrors("SELECT 1 FROM CHANGETABLE(CHANGES t, @v) AS c")).toBe("");
  expect(syntaxErrors("SELECT 1; SELECT 1 FROM CHANGETABLE(CHANGES t, @v + 1) AS c")).toContain(
    "Incorrect syntax",
  );
  expect(syntaxErrors("SELECT 1 FROM t WHERE (a, b) > (1, 2)")).toContain("Incorrect syntax");
});
