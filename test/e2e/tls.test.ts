import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { scenario } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { expectRefusal } from "./refusal.ts";

const directory = mkdtempSync(join(tmpdir(), "rowsift-tls-"));
afterAll(() => rmSync(directory, { recursive: true }));

/** Makes a self-signed certificate and returns its path. */
function certificate(name: string, address: string): string {
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=${name}
    -addext subjectAltName=${address} -keyout ${name}.key -out ${name}.crt`;
  execFileSync("openssl", request.split(/\s+/), { cwd: directory, stdio: "pipe" });
  return join(directory, `${name}.crt`);
}

/** It lets only the superuser in without TLS, so any load or stream from it was encrypted. */
function serverWith(path: string) {
  const files = {
    "server.crt": readFileSync(path, "utf8"),
    "server.key": readFileSync(path.replace(/crt$/, "key"), "utf8"),
    "pg_hba.conf": "host all postgres all scram-sha-256\nhostssl all all all scram-sha-256\n",
  };
  return postgresSource({ settings: { ssl: "on" }, files });
}

const ROOTS = {
  named: certificate("named", "IP:127.0.0.1"),
  misnamed: certificate("misnamed", "DNS:other.invalid"),
};
const SERVERS = {
  named: serverWith(ROOTS.named),
  misnamed: serverWith(ROOTS.misnamed),
  plain: postgresSource(),
};

async function copyWith(server: keyof typeof SERVERS, sslmode: string, root?: keyof typeof ROOTS) {
  const stage = await scenario({
    source: SERVERS[server],
    given: "create table notes (id int primary key); insert into notes values (1)",
    tables: { notes: {} },
  });
  const parameters = new URLSearchParams({ sslmode, ...(root && { sslrootcert: ROOTS[root] }) });
  stage.rowsift.configure({ source: `${stage.source.url}?${parameters}` });
  return { destination: stage.destination, outcome: await stage.rowsift.command("run", "--once") };
}

test.each([
  ["plain", "prefer", undefined],
  ["misnamed", "allow", undefined],
  ["misnamed", "prefer", undefined],
  ["misnamed", "require", undefined],
  ["misnamed", "verify-ca", "misnamed"],
  ["named", "verify-full", "named"],
] as const)("a %s server is accepted under sslmode=%s (trusting %s)", async (server, sslmode, root) => {
  const { destination, outcome } = await copyWith(server, sslmode, root);

  expect(outcome.status).toBe(0);
  expect(await destination.rows("notes")).toEqual([["1"]]);
});

test.each([
  ["plain", "require", undefined, /does not support SSL/],
  ["named", "disable", undefined, /no encryption/],
  ["named", "require", "misnamed", /self.signed certificate/],
  ["named", "verify-ca", "misnamed", /self.signed certificate/],
  ["named", "verify-full", undefined, /self.signed certificate/],
  ["misnamed", "verify-full", "misnamed", /does not match/],
] as const)("a %s server is refused under sslmode=%s (trusting %s)", async (server, sslmode, root, says) => {
  const { outcome } = await copyWith(server, sslmode, root);

  expectRefusal(outcome, { status: 1, says });
});
