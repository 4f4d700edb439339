import { duration } from "./format.js";

const MARGIN = { top: 8, right: 4, bottom: 20, left: 46 };
const SHORTEST_SPAN_MILLISECONDS = 30_000;

/** Draws one line for each of the points' `fields`. A field's name is also its class. */
export function drawChart(svg, points, fields, label) {
  const { width, height } = svg.getBoundingClientRect();
  const end = points.at(-1)?.at ?? 0;
  const span = Math.max(SHORTEST_SPAN_MILLISECONDS, end - (points[0]?.at ?? 0));
  const top = roundUp(Math.max(...points.flatMap((point) => fields.map((field) => point[field] ?? 0)), 1));
  const x = (at) => MARGIN.left + (1 - (end - at) / span) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + (1 - value / top) * (height - MARGIN.top - MARGIN.bottom);

  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: MARGIN.left, x2: x(end), y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);
  const times = [
    shape("text", { x: MARGIN.left, y: height - 3 }, `${duration(span / 1000)} ago`),
    shape("text", { x: x(end), y: height - 3, "text-anchor": "end" }, "now"),
  ];
  const lines = fields.flatMap((field) => {
    if (!points.some((point) => point[field] > 0)) return [];
    const path = points.map((point) => `${x(point.at)},${y(point[field] ?? 0)}`).join(" ");
    return [
      shape("polygon", { class: field, points: `${x(points[0].at)},${y(0)} ${path} ${x(end)},${y(0)}` }),
      shape("polyline", { class: field, points: path }),
    ];
  });
  svg.replaceChildren(...grid, ...times, ...lines);
}

/** To a number whose half is round too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}
