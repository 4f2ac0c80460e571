// A session's workflow runs. A run is one card, however many agents it has.
import { fill, h, link } from "./dom.js";
import { badge, duration } from "./format.js";
import { button, dialog, empty } from "./widgets.js";

/** So many agents are named on a card, and in the list of all before it is filtered. */
const [ON_CARD, IN_LIST] = [8, 200];

/** The states of an agent, with those that need a person first. */
const STATES = ["waiting", "failed", "running", "idle", "ended"];

/** @type {Record<string, string>} What a thread's stop reason makes of its agent. */
const STOPPED = { requires_action: "waiting", retries_exhausted: "failed", refusal: "failed" };

/** @typedef {{ id: string, name: string, state: string }} RunAgent */
/** @typedef {{ name: string, description?: string, state: string, agents: number, ms: number, since: number }} RunPhase */

class Run {
  /** @type {Map<string, RunAgent>} By thread. */
  agents = new Map();
  /** @type {Map<string, RunPhase>} */
  #phases = new Map();
  /** @type {RunPhase | undefined} */
  #open;
  #status = "paused";
  #error = "";
  #took = 0;

  #heading = h("h2");
  #body = h("div");
  #all = button("All agents", () => this.#showAgents(), "quiet");
  element = h("article", "run", h("header", "", this.#heading, this.#all), this.#body);

  /**
   * @param {string} sessionId
   * @param {Wire} created
   */
  constructor(sessionId, created) {
    this.sessionId = sessionId;
    this.created = created;
    for (const { id, name, description } of created.phases) this.#phases.set(id, { name, description, state: "not started", agents: 0, ms: 0, since: 0 });
  }

  /** @param {Wire} event of the run, or of one of its threads */
  add(event) {
    const at = Date.parse(event.processed_at);
    const phase = this.#phases.get(event.workflow_run_phase_id);
    switch (event.type) {
      case "workflow_run.status_running":
        this.#status = "running";
        break;
      case "workflow_run.status_idle":
        this.#status = "paused";
        break;
      case "workflow_run.status_ended":
        this.#status = event.result.type === "error" ? "failed" : event.result.type;
        this.#error = event.result.error?.message ?? "";
        this.#took = at - Date.parse(this.created.processed_at);
        break;
      case "workflow_run.phase_started":
        this.#open = phase && Object.assign(phase, { state: "open", since: at });
        break;
      case "workflow_run.phase_ended":
        if (phase) Object.assign(phase, { state: "ended", ms: phase.ms + at - phase.since });
        if (phase === this.#open) this.#open = undefined;
        break;
      case "session.thread_created":
        this.agents.set(event.session_thread_id, { id: event.session_thread_id, name: event.agent_name, state: "running" });
        if (this.#open) this.#open.agents++;
        break;
      default:
        this.#addToAgent(event);
    }
  }

  /** @param {Wire} event */
  #addToAgent({ type, session_thread_id, stop_reason }) {
    const agent = this.agents.get(session_thread_id);
    if (!agent) return;
    if (type === "session.thread_status_running") agent.state = "running";
    if (type === "session.thread_status_idle") agent.state = STOPPED[stop_reason.type] ?? "idle";
    if (type === "session.thread_status_terminated" && agent.state !== "failed") agent.state = "ended";
  }

  /** @param {RunAgent} agent */
  #row = ({ id, name, state }) => h("li", "", link(`sessions/${this.sessionId}/${id}`, name), badge(state));

  #sorted = () => [...this.agents.values()].sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state));

  draw() {
    const agents = this.#sorted();
    const counts = STATES.map((state) => ({ state, n: agents.filter((agent) => agent.state === state).length })).filter(({ n }) => n);
    const named = agents.length <= ON_CARD ? agents : agents.filter((agent) => agent.state !== "ended").slice(0, ON_CARD);
    const phases = [...this.#phases.values()].map(({ name, description, state, agents: n, ms }) =>
      h("li", "", h("b", "", name), h("span", "", description), h("small", "", [n && howMany(n), ms && duration(ms)].filter(Boolean).join(" · ")), badge(state)));
    this.#all.hidden = named.length === agents.length;
    fill(this.#heading, h("small", "", "Workflow"), h("span", "", this.created.name), badge(this.#status));
    fill(this.#body,
      this.created.description && h("p", "lead", this.created.description),
      phases.length > 0 && h("ol", "phases", phases),
      h("p", "lead", [howMany(agents.length), ...counts.map(({ state, n }) => `${n.toLocaleString("en")} ${state}`), this.#took && duration(this.#took)].filter(Boolean).join(" · ")),
      named.length > 0 && h("ul", "agents", named.map(this.#row)),
      this.#error && h("p", "problem", this.#error));
  }

  #showAgents() {
    const filter = h("input", { type: "search", "aria-label": "Filter", placeholder: "Filter by name or state" });
    const rows = h("div");
    const draw = () => {
      const wanted = filter.value.toLowerCase();
      const found = this.#sorted().filter(({ name, state }) => name.toLowerCase().includes(wanted) || state === wanted);
      const more = found.length > IN_LIST && h("p", "note", `${(found.length - IN_LIST).toLocaleString("en")} more. Filter to find them.`);
      fill(rows, found.length ? h("ul", "agents", found.slice(0, IN_LIST).map(this.#row)) : empty("No agent matches."), more);
    };
    filter.addEventListener("input", draw);
    draw();
    dialog(`Agents of ${this.created.name}`, filter, rows).classList.add("wide");
  }
}

const howMany = (/** @type {number} */ n) => `${n.toLocaleString("en")} ${n === 1 ? "agent" : "agents"}`;

/** The runs of one session, from the events of its own stream. */
export class Runs {
  /** @type {Map<string, Run>} By their own ids, and by those of their threads. */
  #runs = new Map();
  /** @type {Set<Run>} */
  #changed = new Set();

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.sessionId = sessionId;
  }

  /**
   * @param {Wire} event
   * @returns {boolean} whether a run's card tells of it
   */
  add(event) {
    if (event.type === "workflow_run.created") this.#runs.set(event.workflow_run_id, new Run(this.sessionId, event));
    const run = /^(workflow_run\.|session\.thread_)/.test(event.type) && this.#runs.get(event.workflow_run_id ?? event.session_thread_id);
    if (!run) return false;
    if (event.type === "session.thread_created") this.#runs.set(event.session_thread_id, run);
    run.add(event);
    this.#changed.add(run);
    return true;
  }

  /** Redraws the cards that have changed. */
  draw() {
    for (const run of this.#changed) run.draw();
    this.#changed.clear();
  }

  /** @param {string} id of a run */
  card = (id) => this.#runs.get(id)?.element;

  /** @param {string} thread its agent, if it is a run's */
  agent = (thread) => this.#runs.get(thread)?.agents.get(thread);
}
