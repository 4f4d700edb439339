import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { RowsiftError } from "../model/errors.ts";

export interface MonitorSettings {
  port: number;
  host: string;
  token?: string;
}

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i;

export function refuseOpenMonitor({ host, token }: MonitorSettings): void {
  if (token || LOOPBACK.test(host)) return;
  throw new RowsiftError({
    code: "MONITOR_NEEDS_TOKEN",
    cause: `The monitor's host, ${host}, is not a loopback address, and it has no token.`,
    remedy: `Set "token" under monitor, or take "host" out.`,
    usage: true,
  });
}

/** The status with which to turn a request away, if any. */
export function refusal(
  { token }: MonitorSettings,
  { host = "", authorization = "" }: IncomingHttpHeaders,
): 401 | 403 | undefined {
  // A web page can point its own name at 127.0.0.1, but the browser still sends that name.
  if (!token) return LOOPBACK.test(host.replace(/:\d+$/, "")) ? undefined : 403;
  const [, scheme = "", credentials = ""] = /^(\w+) (.*)$/.exec(authorization) ?? [];
  // Browsers ask for a user and a password. The password is the token.
  const given = /^basic$/i.test(scheme)
    ? Buffer.from(credentials, "base64")
        .toString()
        .replace(/^[^:]*:/, "")
    : credentials;
  return timingSafeEqual(digest(given), digest(token)) ? undefined : 401;
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
