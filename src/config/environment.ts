import { configError } from "../filter/rule-set.ts";
import type { Locate, Path } from "../filter/validate.ts";

const PLACEHOLDER = /\$(\$?)\{([^{}]*)\}/g;

/** Replaces `${NAME}` in every value. This comes after parsing, so a variable cannot add YAML. */
export function withEnvironment(
  value: unknown,
  locate: Locate,
  environment = process.env,
  path: Path = [],
): unknown {
  if (typeof value === "string") return expand(value, path, locate, environment);
  if (value === null || typeof value !== "object") return value;
  if (path.length > 8)
    throw configError(locate(path), "this is nested deeper than any setting.", "Remove it.");
  if (Array.isArray(value))
    return value.map((item, index) => withEnvironment(item, locate, environment, [...path, index]));
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      key,
      withEnvironment(item, locate, environment, [...path, key]),
    ]),
  );
}

function expand(template: string, path: Path, locate: Locate, environment: NodeJS.ProcessEnv): string {
  const isUrl = /^(source|destination)(\.url)?$/.test(path.join("."));
  return template.replace(PLACEHOLDER, (written, escaped: string, name: string, offset: number) => {
    if (escaped) return written.slice(1);
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      throw configError(
        locate(path),
        "the braces after a $ do not hold the name of an environment variable.",
        "Use letters, digits and underscores only, or double the $ to keep the text as it is.",
      );
    }
    const value = environment[name];
    if (typeof value !== "string" || value === "") {
      throw configError(locate(path), `the environment variable ${name} is unset or empty.`, "Set it.");
    }
    return isUrl && needsEncoding(template, offset) ? encodeURIComponent(value) : value;
  });
}

/** A user, a password or a parameter's value is data. Anywhere else a variable may hold URL syntax. */
function needsEncoding(url: string, offset: number): boolean {
  const [before, after] = [url.slice(0, offset), url.slice(offset)];
  const inCredentials = /:\/\/[^/?]*$/.test(before) && /^[^/?]*@/.test(after);
  return inCredentials || (before.includes("://") && /[?&][^&=]+=[^&]*$/.test(before));
}
