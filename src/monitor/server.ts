import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { Registry } from "prom-client";
import type { Report } from "../engine/status.ts";
import type { Endpoint } from "../model/connector.ts";
import { RowsiftError, toRowsiftError } from "../model/errors.ts";
import { type MonitorSettings, refusal, refuseOpenMonitor } from "./access.ts";
import { History } from "./history.ts";
import { metricsOf } from "./metrics.ts";
import type { Running } from "./requests.ts";

/** The page needs no build, so it is served from its source both in a checkout and in the package. */
const PAGE_FOLDER = new URL("../../src/monitor/dashboard/", import.meta.url);
const PAGE_FILES = new Map([
  ["index.html", "text/html"],
  ["style.css", "text/css"],
  ["icon.svg", "image/svg+xml"],
  ["page.js", "text/javascript"],
  ["chart.js", "text/javascript"],
  ["format.js", "text/javascript"],
]);
const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
};
const REFUSALS = {
  401: "Give the monitor's token, as a bearer token or as the password.\n",
  403: "Ask for localhost or 127.0.0.1, or give the monitor a token.\n",
};

interface Subject {
  name: string;
  source: Endpoint;
  destination: Endpoint;
}

interface Reply {
  status?: number;
  headers?: Record<string, string>;
  body: string | Buffer;
}

/** Serves the dashboard, `/metrics` and `/healthz`. Nothing here changes the pipeline. */
export async function serveMonitor(subject: Subject, settings: MonitorSettings, ready: Promise<Running>) {
  refuseOpenMonitor(settings);
  const history = new History();
  const server = createServer(async (request, response) => {
    const {
      status = 200,
      headers,
      body,
    } = await reply(request).catch((error: unknown) => json({ error: toRowsiftError(error) }, 500));
    response
      .writeHead(status, { "content-type": "text/plain; charset=utf-8", ...HEADERS, ...headers })
      .end(body);
  });

  async function reply({ method, url = "/", headers }: IncomingMessage): Promise<Reply> {
    const refused = refusal(settings, headers);
    if (refused)
      return {
        status: refused,
        headers: { "www-authenticate": 'Basic realm="rowsift", charset="UTF-8"' },
        body: REFUSALS[refused],
      };
    if (method !== "GET" && method !== "HEAD")
      return { status: 405, headers: { allow: "GET, HEAD" }, body: "The monitor is read-only.\n" };
    const { pipeline, reporter } = await ready;
    const path = url.split("?")[0].slice(1) || "index.html";
    if (path === "healthz") {
      const { connected, tables } = pipeline.status();
      const failed = tables.filter(({ phase }) => phase === "failed").map(({ id }) => id);
      const healthy = connected && failed.length === 0;
      return json({ healthy, connected, failed }, healthy ? 200 : 503);
    }
    if (path === "metrics") {
      const body = await metricsOf(subject.name, await reporter.report("never"));
      return { headers: { "content-type": Registry.PROMETHEUS_CONTENT_TYPE }, body };
    }
    if (path === "status.json") {
      history.viewed();
      const report: Report = history.report ?? { ...pipeline.status(), slots: [] };
      const { name, source, destination } = subject;
      return json({
        name,
        source: place(source),
        destination: place(destination),
        now: Date.now(),
        report,
        history: history.points,
      });
    }
    const type = PAGE_FILES.get(path);
    if (!type) return { status: 404, body: "There is /, /metrics, /healthz and /status.json.\n" };
    return {
      headers: { "content-type": `${type}; charset=utf-8` },
      body: await readFile(new URL(path, PAGE_FOLDER)),
    };
  }

  await once(server.listen(settings.port, settings.host), "listening").catch(
    (error: NodeJS.ErrnoException) => {
      throw new RowsiftError({
        code: "MONITOR_UNAVAILABLE",
        cause: `The monitor cannot listen on ${settings.host}, port ${settings.port} (${error.code}).`,
        remedy: "Choose a free port above 1023, and an address of this machine.",
      });
    },
  );
  const closing = new AbortController();
  void ready.then(({ reporter }) => history.record(reporter, closing.signal));
  const host = settings.host.includes(":") ? `[${settings.host}]` : settings.host;
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}/`,
    close() {
      closing.abort();
      server.close().closeAllConnections();
    },
  };
}

function json(value: unknown, status = 200): Reply {
  return { status, headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
}

/** A URL without its user, password and parameters. */
function place({ url }: Endpoint): string {
  return url.replace(/\/\/[^?#]*@/, "//").replace(/[?;].*/s, "");
}
