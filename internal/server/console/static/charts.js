// Each series is one path, so a chart of many thousand steps is a handful of nodes.
import { fill, h, svg } from "./dom.js";
import { count, dollars, duration } from "./format.js";
import { empty } from "./widgets.js";

const WIDTH = 600;
const LANES = ["model", "tool", "provisioning", "grading", "waiting", "down"];
const LANES_HEIGHT = LANES.length * 14 + 2;

/** @type {Record<string, string>} What ends the work that a mark begins, if that is no call. */
const ENDS = { "span.model_request_start": "span.model_request_end", "span.outcome_evaluation_start": "span.outcome_evaluation_end" };

/**
 * Says what the time between two marks went to. Time between turns goes to nothing.
 * @param {Mark} from
 * @param {Mark} to
 */
function lane(from, to) {
  if (from.stop_reason) return from.stop_reason === "requires_action" ? "waiting" : "";
  if (to.type === "brain.resumed") return "down";
  if (to.type === "span.model_request_end") return "model";
  if (to.type === "span.outcome_evaluation_end" || from.type === "span.outcome_evaluation_start") return "grading";
  if (to.type.endsWith("tool_result")) return "tool";
  return to.type.startsWith("sandbox.") || to.type === "chore.finished" ? "provisioning" : "";
}

/**
 * @param {string} label
 * @param {number} height
 * @param {Record<string, string>} paths by class
 * @param {Record<string, (fraction: number) => void>} [handlers] by the type of a pointer's event
 */
function chart(label, height, paths, handlers = {}) {
  const drawing = svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, height, preserveAspectRatio: "none", role: "img", "aria-label": label },
    Object.entries(paths).map(([name, d]) => svg("path", { class: name, d })));
  for (const [type, handle] of Object.entries(handlers)) {
    drawing.addEventListener(type, (event) => {
      const { left, width } = drawing.getBoundingClientRect();
      if (event instanceof MouseEvent) handle((event.clientX - left) / width);
    });
  }
  return drawing;
}

/** @param {Child[][]} entries each a class, a name and a figure */
const legend = (entries) => h("ul", "legend", entries.map(([kind, name, figure]) => h("li", "", h("i", String(kind)), name, h("b", "", figure))));

/**
 * @param {Mark[]} past of one thread
 * @param {boolean} busy whether the last of them began something that goes on
 * @param {string} created when the session was. A fork has marks from before, and no time passed across its cut
 */
export function timeline(past, busy, created) {
  const last = past.at(-1);
  const now = { position: 0, type: ENDS[last?.type ?? ""] ?? "agent.tool_result", at: new Date().toISOString() };
  const marks = busy && last && Date.parse(last.at) < Date.now() ? [...past, now] : past;
  const spans = [];
  let total = 0;
  for (let i = 1; i < marks.length; i++) {
    const [from, to, cut] = [marks[i - 1].at, marks[i].at, created].map(Date.parse);
    const name = from < cut && to >= cut ? "" : lane(marks[i - 1], marks[i]);
    const ms = name ? to - from : 0;
    spans.push({ name, at: total, ms, type: marks[i].type });
    total += ms;
  }
  if (!total) return empty("Time shows here once the agent has worked.");
  /** @type {Record<string, string>} */
  const paths = { crash: "" };
  /** @type {Record<string, number>} */
  const sums = {};
  const counts = { "brain.resumed": 0, "sandbox.failed": 0 };
  for (const { name, at, ms, type } of spans) {
    const [x, width] = [(at / total) * WIDTH, (ms / total) * WIDTH];
    if (name) paths[name] = `${paths[name] ?? ""}M${x} ${LANES.indexOf(name) * 14 + 3}h${Math.max(width, 1)}v10H${x}z`;
    sums[name] = (sums[name] ?? 0) + ms;
    if (type !== "brain.resumed" && type !== "sandbox.failed") continue;
    counts[type]++;
    paths.crash += `M${x + width} 0V${LANES_HEIGHT}`;
  }
  const rows = LANES.filter((name) => name in sums).map((name) => [name, name === "down" ? "cut off until a wake" : name, duration(sums[name])]);
  if (counts["brain.resumed"]) rows.push(["crash", "wakes after a crash or restart", String(counts["brain.resumed"])]);
  if (counts["sandbox.failed"]) rows.push(["crash", "sandbox failures", String(counts["sandbox.failed"])]);
  return [chart("Where the time went", LANES_HEIGHT, paths), legend(rows)];
}

/**
 * @param {Mark[]} marks of one thread
 * @param {(eventId: string) => void} open shows a step's request
 */
export function steps(marks, open) {
  /** @type {{ id: string, context: number, cached: number, cost: number }[]} */
  const all = [];
  const folds = [];
  for (const { type, event_id, model_usage: u, cost_nanodollars } of marks) {
    if (type === "agent.thread_context_compacted") folds.push(all.length);
    if (!u) continue;
    const cached = u.cache_read_input_tokens;
    const context = u.input_tokens + u.cache_creation_input_tokens + cached; // none if the request was cut or refused
    if (context) all.push({ id: event_id ?? "", context, cached, cost: (cost_nanodollars ?? 0) / 1e9 });
  }
  if (!all.length) return empty("Each model request shows here as a step.");
  const width = WIDTH / Math.max(all.length, 12);
  const most = (/** @type {"context" | "cost"} */ field) => all.reduce((top, step) => Math.max(top, step[field]), 0);
  const sum = (/** @type {"context" | "cached" | "cost"} */ field) => all.reduce((total, step) => total + step[field], 0);
  const bars = (/** @type {"context" | "cached" | "cost"} */ field, /** @type {number} */ top, /** @type {number} */ height) =>
    all.map((step, i) => `M${i * width} ${height}v${(-step[field] / (top || 1)) * (height - 4)}h${width > 6 ? width - 2 : width}V${height}z`).join("");
  const fold = folds.map((i) => `M${i * width} 0V80`).join("");
  const figures = h("small", "figures");
  const slider = h("input", { type: "range", min: 1, max: all.length, value: all.length, "aria-label": "Step" });
  const chosen = () => open(all[slider.valueAsNumber - 1].id);
  /** @param {number} i */
  function point(i) {
    const step = all[Math.min(Math.max(i, 0), all.length - 1)];
    slider.valueAsNumber = i + 1;
    slider.ariaValueText = `Step ${slider.value}: ${count(step.context)} tokens, ${count(step.cached)} cached${step.cost ? `, ${dollars(step.cost)}` : ""}`;
    fill(figures, slider.ariaValueText);
  }
  const pointermove = (/** @type {number} */ fraction) => point(Math.floor((fraction * WIDTH) / width));
  const pick = { pointermove, click: (/** @type {number} */ fraction) => (pointermove(fraction), chosen()) };
  slider.addEventListener("input", () => point(slider.valueAsNumber - 1));
  slider.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), chosen()));
  point(all.length - 1);
  const [tokens, price] = [most("context"), most("cost")];
  return [
    chart("Context size and cache reads per step", 80, { context: bars("context", tokens, 80), cached: bars("cached", tokens, 80), fold }, pick),
    slider,
    figures,
    legend([
      ["context", "largest context", `${count(tokens)} tokens`],
      ["cached", "read from the cache", `${Math.round((100 * sum("cached")) / (sum("context") || 1))}%`],
      ["fold", "folds", folds.length],
    ]),
    price > 0 && [
      chart("Cost per step", 44, { cost: bars("cost", price, 44), fold }, pick),
      legend([["cost", "cost of the dearest step", dollars(price)], ["cost", `cost of all ${all.length}`, dollars(sum("cost"))]]),
    ],
  ];
}
