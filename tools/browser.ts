import { type Browser, chromium } from "playwright-core";
import { onPath, provide } from "./servers/install.ts";

/** These keep Chromium from making requests of its own. */
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

/** Headless, with a new empty profile. */
export function startChromium(): Promise<Browser> {
  const find = () => process.env.ROWSIFT_TEST_CHROMIUM ?? onPath("chromium") ?? onPath("chromium-browser");
  const executablePath = provide({ title: "Chromium", find, debian: ["chromium"] });
  return chromium.launch({ executablePath, args: FLAGS });
}
