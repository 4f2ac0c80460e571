import { get, mayWrite, sleep } from "./api.js";
import { fill, h, link } from "./dom.js";
import { badge, cost, duration, when } from "./format.js";
import { start } from "./start.js";
import { button, empty, go, heading, problem, table, writer } from "./widgets.js";

const PAGE = 100;
const MOST = 1000;

/** @type {Column[]} */
const COLUMNS = [
  ["Session", (s) => link(`sessions/${s.id}`, s.title || s.id)],
  ["Status", (s) => badge(s.status)],
  ["Agent", (s) => [s.agent.name, " ", h("small", "", s.agent.model.id)]],
  ["Active", (s) => duration(s.stats.active_seconds * 1000)],
  ["Cost", cost],
  ["Updated", (s) => when(s.updated_at)],
];

/** @type {Page} The sessions, with those that wait for a person first. */
export async function sessions(params, signal) {
  let limit = PAGE;
  /** @type {Wire[]} */
  let rows = [];
  let [more, drawn] = [false, ""];
  const [shown, failure] = [h("div"), h("div")];
  const search = h("input", { type: "search", placeholder: "Filter by title, agent, model or id", "aria-label": "Filter", input: draw });
  const choices = ["waiting", "running", "idle", "terminated"].map((name) => h("option", "", name));
  const status = h("select", { "aria-label": "Status", change: update }, h("option", { value: "" }, "Any status"), choices);

  async function load() {
    const only = status.value;
    const filter = only && only !== "waiting" ? `&statuses[]=${only}` : "";
    const [waiting, rest] = await Promise.all([get(`/wakeful/v1/waiting?limit=${MOST}`), get(`/v1/sessions?include_archived=${only === "terminated"}&limit=${limit}${filter}`)]);
    const byId = new Map([...waiting.data, ...rest.data].map((s) => [s.id, s]));
    for (const s of waiting.data) byId.set(s.id, { ...s, status: "waiting" });
    rows = [...byId.values()].filter((s) => !only || s.status === only);
    more = Boolean(rest.next_page) && only !== "waiting";
    draw();
  }

  function draw() {
    const text = search.value.trim().toLowerCase();
    const matching = rows.filter((s) => `${s.id} ${s.title ?? ""} ${s.agent.name} ${s.agent.model.id}`.toLowerCase().includes(text));
    const next = fill(h("div"), matching.length ? table(COLUMNS, matching) : empty(text || status.value ? "No session matches." : "No sessions yet."));
    if (more && limit < MOST) next.append(button("Show older", () => ((limit += 3 * PAGE), load())));
    else if (more) next.append(h("small", "", `These are the newest ${MOST}. The API lists them all.`));
    if (drawn === next.textContent) return;
    drawn = next.textContent ?? "";
    const focused = shown.querySelector("a:focus")?.getAttribute("href");
    const sideways = shown.querySelector(".table")?.scrollLeft ?? 0;
    fill(shown, next).querySelector(".table")?.scrollTo(sideways, 0);
    [...shown.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }

  function update() {
    return load().then(() => fill(failure), (error) => fill(failure, problem(error)));
  }

  await load();
  if (!rows.length && mayWrite() && !(await get("/v1/sessions?limit=1&include_archived=true")).data.length) return start(params, signal);
  void (async () => {
    while ((await sleep(3000), !signal.aborted)) if (!document.hidden) await update();
  })();
  return [heading("Sessions", writer("New session", () => go("new"), "primary")), h("div", "filters", search, status), failure, shown];
}
