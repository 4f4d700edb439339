import { drawChart } from "./chart.js";
import { bytes, compact, duration, relative, stateOf } from "./format.js";

const POLL_MILLISECONDS = 1000;
const MOST_TABLES = 200;
const MOST_ERRORS = 5;
const PHASE_ORDER = ["failed", "loading", "new", "streaming"];

const byId = (id) => document.getElementById(id);
const known = (value, format) => (value === undefined ? "–" : format(value));
const whole = (count) => known(count, () => count.toLocaleString("en"));

/** Strings become text nodes, so no name from a database is ever read as markup. */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

/** Leaves alone what has not changed, so that a remedy can be selected and copied. */
function fill(id, children) {
  const parent = byId(id);
  for (const [place, child] of children.entries()) {
    const old = parent.children[place];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  }
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

function showCondition(textContent, tone) {
  const badge = byId("condition");
  if (badge.textContent !== textContent) Object.assign(badge, { textContent, className: `badge ${tone}` });
}

function conditionOf({ connected, tables }) {
  const failed = tables.filter(({ phase }) => phase === "failed").length;
  if (!connected) return ["connecting", ""];
  if (failed > 0) return [`${failed} table${failed === 1 ? "" : "s"} failed`, "failed"];
  return tables.every(({ phase }) => phase === "streaming")
    ? ["streaming", "streaming"]
    : ["loading", "loading"];
}

function errorCards({ error, sourceError, tables }) {
  const errors = [
    ["Pipeline", error ?? sourceError],
    ...tables.filter(({ phase }) => phase === "failed").map((table) => [table.id, table.error]),
  ].filter(([, problem]) => problem);
  const cards = errors
    .slice(0, MOST_ERRORS)
    .map(([subject, { code, cause, remedy }]) =>
      element(
        "div",
        "card error",
        element("h2", "", `${subject}: ${code}`),
        element("p", "", cause),
        element("p", "quiet", remedy),
      ),
    );
  const more = errors.length - cards.length;
  return more > 0
    ? [...cards, element("p", "quiet", `${more} more. Find a table below to see its error.`)]
    : cards;
}

function figureCards({ report, history, now }) {
  const { lagSeconds, lagBytes, lastMergeAt, nextMergeAt, tables } = report;
  const { kept = 0, skipped = 0, loaded = 0 } = history.at(-1) ?? {};
  const counted = tables.map(rowsOf).filter((rows) => rows !== undefined);
  const streaming = tables.filter(({ phase }) => phase === "streaming").length;
  return [
    ["Lag", known(lagSeconds, duration), lagBytes !== undefined && `${bytes(lagBytes)} of log`],
    ["Delivered", `${compact(kept + loaded)}/s`, `${compact(skipped)}/s skipped`],
    [
      "Rows in the copy",
      counted.length > 0 ? whole(counted.reduce((sum, rows) => sum + rows)) : "–",
      `${streaming} of ${tables.length} tables streaming`,
    ],
    [
      "Last merge",
      known(lastMergeAt, (time) => relative(time, now)),
      nextMergeAt ? `next due ${relative(Math.max(nextMergeAt, now), now)}` : "no change waits",
    ],
  ].map(([title, figure, detail]) =>
    element(
      "div",
      "card",
      element("dt", "", title),
      element("dd", "figure", figure),
      element("dd", "quiet", detail),
    ),
  );
}

function rowsOf({ load, rows }) {
  return load?.rows ?? rows;
}

function tableRow(table) {
  const { id, target = id, phase, filter, load, counts = {} } = table;
  const bar =
    load && Object.assign(element("progress", ""), { value: load.progress, ariaLabel: `Load of ${id}` });
  const figures = [rowsOf(table), counts.kept, counts.skipped, counts.entered, counts.left];
  return element(
    "tr",
    "",
    element("td", "", id, target !== id && element("p", "quiet", `as ${target}`)),
    element("td", "", element("span", `badge ${phase}`, stateOf(table)), bar),
    element(
      "td",
      "",
      filter ? element("code", "", filter) : element("span", "quiet", table.target && "all rows"),
    ),
    ...figures.map((count) => element("td", "number", whole(count))),
  );
}

function slotRow({ name, own, active, retainedBytes }) {
  return element(
    "tr",
    "",
    element("td", "", name, own && element("span", "quiet", " · this pipeline")),
    element("td", "", element("span", `badge ${active ? "streaming" : ""}`, active ? "active" : "idle")),
    element("td", "number", known(retainedBytes, bytes)),
  );
}

function show(data) {
  const { name, source, destination, report, history } = data;
  const wanted = byId("search").value.toLowerCase();
  const tables = report.tables
    .filter(({ id }) => id.toLowerCase().includes(wanted))
    .sort((one, other) => PHASE_ORDER.indexOf(one.phase) - PHASE_ORDER.indexOf(other.phase));
  document.title = `${name} · rowsift`;
  byId("name").textContent = name;
  byId("route").textContent = `${source} → ${destination}`;
  showCondition(...conditionOf(report));
  fill("errors", errorCards({ ...report, tables }));
  fill("figures", figureCards(data));
  drawChart(byId("throughput"), history, ["skipped", "kept"], compact);
  drawChart(byId("lag"), history, ["lagSeconds"], duration);
  fill("tables", tables.slice(0, MOST_TABLES).map(tableRow));
  const cut =
    tables.length > MOST_TABLES ? `The first ${MOST_TABLES} of ${whole(tables.length)} tables. ` : "";
  byId("note").textContent = `${cut}Changes are counted since this process started.`;
  byId("log").hidden = report.slots.length === 0;
  fill("slots", report.slots.map(slotRow));
}

let latest;

async function poll() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(10 * POLL_MILLISECONDS) });
    latest = response.ok ? await response.json() : undefined;
  } catch {
    latest = undefined;
  }
  setTimeout(poll, POLL_MILLISECONDS);
  document.querySelector("main").classList.toggle("stale", !latest);
  if (latest) show(latest);
  else showCondition("rowsift does not answer", "failed");
}

byId("search").addEventListener("input", () => latest && show(latest));
await poll();
