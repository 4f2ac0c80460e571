import { callInput, content, gist, revealed } from "./content.js";
import { fill, fold, h, link } from "./dom.js";
import { badge, duration, words } from "./format.js";
import { markdown, plain } from "./markdown.js";
import { OUTCOME_CARDS } from "./outcomes.js";
import { button, empty } from "./widgets.js";
import { Runs } from "./workflows.js";

/** So many items are in the page while it follows the end. */
const WINDOW = 200;

/** A preview is drawn anew at each delta, so a longer one shows only its end. */
const MAX_PREVIEW = 8000;

/** @typedef {{ event: Wire, result?: Wire, verdict?: Wire, node?: HTMLElement }} Item */

/** @type {Record<string, (event: Wire) => Child>} What is said of the events that are neither messages nor calls. */
const NOTES = {
  "user.interrupt": () => "Interrupted",
  "agent.thread_context_compacted": () => "The context was folded",
  "span.outcome_evaluation_start": (e) => `Grading, round ${e.iteration + 1}`,
  "workflow_run.error": (e) => `A workflow was not started: ${e.error.message}`,
  "session.status_rescheduled": () => "Rescheduled",
  "session.status_terminated": () => "The session has ended",
  "session.deleted": () => "The session has been deleted",
  "session.status_idle": (e) => !["end_turn", "requires_action"].includes(e.stop_reason.type) && `Stopped: ${words(e.stop_reason.type)}`,
};

/** @type {Record<string, (event: Wire) => string>} */
const SPEAKERS = {
  "user.message": () => "You",
  "system.message": () => "System",
  "agent.message": () => "Agent",
  "agent.thread_message_sent": (e) => `To ${e.to_agent_name ?? "the coordinator"}`,
  "agent.thread_message_received": (e) => `From ${e.from_agent_name ?? "the coordinator"}`,
};

const isCall = (/** @type {Wire} */ event) => event.type.endsWith("tool_use");

/** One thread's events. It keeps them all, and draws only those near the end. */
export class Conversation {
  /** @type {Item[]} */
  #items = [];
  /** @type {Map<string, Item>} */
  #calls = new Map();
  /** @type {Map<string, { text: string, queued?: boolean }>} What is not in the log yet, by event. */
  #coming = new Map();
  #arrived = new Set();
  #from = 0;
  #to = 0;
  #scheduled = false;
  #connected = false;
  #following = true;

  #list = h("div");
  #previews = h("div");
  #nothing = empty("Nothing has been said yet.");
  #earlier = button("Show earlier", () => this.#showEarlier(), "quiet");
  element = h("div", { class: "conversation", tabindex: 0, role: "region", "aria-label": "Conversation" }, this.#earlier, this.#list, this.#previews);

  /**
   * @param {Wire} session
   * @param {(event: Wire) => Child} actions those of a step
   */
  constructor(session, actions) {
    this.session = session;
    this.actions = actions;
    this.runs = new Runs(session.id);
    const box = this.element;
    // Only the reader's own scrolling leaves the end: neither growth nor a smaller box does.
    let top = 0;
    box.addEventListener("scroll", () => {
      this.#following = box.scrollHeight - box.scrollTop - box.clientHeight < 40 || (this.#following && box.scrollTop >= top);
      top = box.scrollTop;
    });
    box.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("details:not([open]) > summary") && box.scrollHeight > box.clientHeight) this.#following = false;
    });
    new ResizeObserver(() => this.#schedule()).observe(box);
  }

  /** @param {string} id */
  call = (id) => this.#calls.get(id)?.event;

  /** Shows a message that the server has accepted until the agent takes it up. @param {Wire} event */
  expect(event) {
    if (!this.#arrived.has(event.id)) this.#coming.set(event.id, { text: event.content.map((/** @type {Wire} */ block) => block.text ?? `[${block.type}]`).join("\n"), queued: true });
    this.#schedule();
  }

  /** @param {boolean} connected */
  report(connected) {
    this.#connected ||= connected;
    this.#dropPreviews();
    this.#schedule();
  }

  /** A preview that has a gap is never continued. */
  #dropPreviews() {
    for (const [id, { queued }] of this.#coming) if (!queued) this.#coming.delete(id);
  }

  /** @param {Wire} event */
  add(event) {
    const { type } = event;
    if (type === "ping") return;
    const answered = /tool_(result|confirmation)$/.test(type) && this.#calls.get(event.tool_use_id ?? event.mcp_tool_use_id ?? event.custom_tool_use_id);
    const preview = this.#coming.get(event.event_id);
    if (this.runs.add(event)) {
      if (type === "workflow_run.created") this.#items.push({ event });
    } else if (type === "event_start") this.#coming.set(event.event.id, { text: "" });
    else if (type === "event_delta" && preview) preview.text += event.delta.content.text;
    else if (type === "span.model_request_end") this.#dropPreviews();
    else if (answered) this.#answer(answered, event);
    else if (isCall(event) || SPEAKERS[type] || OUTCOME_CARDS[type] || NOTES[type]?.(event) || type === "session.error" || type === "session.thread_created") {
      const item = { event };
      this.#items.push(item);
      this.#coming.delete(event.id);
      this.#arrived.add(event.id);
      if (isCall(event)) this.#calls.set(event.id, item);
    }
    this.#schedule();
  }

  /**
   * @param {Item} item
   * @param {Wire} result
   */
  #answer(item, result) {
    const old = item.node;
    item[result.type.endsWith("confirmation") ? "verdict" : "result"] = result;
    if (!old) return;
    const node = this.#draw(item);
    old.replaceWith(node);
    if (old.querySelector("details[open]")) node.querySelector("details")?.setAttribute("open", "");
  }

  #schedule() {
    if (!this.#scheduled) setTimeout(() => this.#flush(), 40);
    this.#scheduled = true;
  }

  #flush() {
    this.#scheduled = false;
    this.runs.draw();
    const [box, following] = [this.element, this.#following];
    const from = following ? Math.max(this.#from, this.#items.length - WINDOW) : this.#from;
    for (const item of this.#items.slice(this.#from, from)) {
      item.node?.remove();
      delete item.node;
    }
    for (const item of this.#items.slice(Math.max(this.#to, from))) this.#list.append(this.#draw(item));
    [this.#from, this.#to] = [from, this.#items.length];
    this.#earlier.hidden = from === 0;
    const coming = [...this.#coming.values()].map(({ text, queued }) =>
      h("article", queued ? "message user" : "message", h("h2", "", queued ? "You · queued" : "Agent"),
        text.length > MAX_PREVIEW ? plain(`… ${text.slice(-MAX_PREVIEW)}`) : (queued ? plain : markdown)(text)),
    );
    fill(this.#previews, coming, this.#connected && !this.#to && !coming.length && this.#nothing);
    if (following) box.scrollTop = box.scrollHeight;
  }

  #showEarlier() {
    const [box, from] = [this.element, Math.max(this.#from - WINDOW, 0)];
    const below = box.scrollHeight - box.scrollTop;
    this.#list.prepend(...this.#items.slice(from, this.#from).map((item) => this.#draw(item)));
    [this.#from, this.#following] = [from, false];
    this.#earlier.hidden = from === 0;
    box.scrollTop = box.scrollHeight - below;
  }

  /** @param {Item} item */
  #draw(item) {
    const { event } = item;
    const { type } = event;
    if (isCall(event)) return (item.node = this.#drawCall(item));
    if (OUTCOME_CARDS[type]) return (item.node = OUTCOME_CARDS[type](event, this.session.id));
    if (type === "workflow_run.created") return (item.node = this.runs.card(event.workflow_run_id) ?? h("div"));
    if (type === "session.error") return (item.node = h("p", "problem", event.error.message));
    if (type === "session.thread_created") {
      return (item.node = h("p", "note", "Started ", link(`sessions/${this.session.id}/${event.session_thread_id}`, event.agent_name)));
    }
    if (!SPEAKERS[type]) return (item.node = h("p", "note", NOTES[type](event)));
    const top = h("header", "", h("h2", "", SPEAKERS[type](event)), type === "agent.message" && this.actions(event));
    return (item.node = h("article", type === "user.message" ? "message user" : "message", top, content(event.content, type === "user.message" ? plain : markdown)));
  }

  /** @param {Item} item */
  #drawCall({ event, result, verdict }) {
    // A fork closes the calls at its cut, however much later it is made.
    const cut = result && Date.parse(event.processed_at) < Date.parse(this.session.created_at) && Date.parse(result.processed_at) >= Date.parse(this.session.created_at);
    const took = result && !cut && duration(Date.parse(result.processed_at) - Date.parse((verdict ?? event).processed_at));
    const denied = verdict?.result === "deny";
    const judged = event.evaluation?.type === "auto" && { allow: "judged safe", deny: "too risky" }[String(event.evaluated_permission)];
    const state = [
      judged && badge(judged),
      verdict && badge(denied ? "denied" : "approved"),
      result ? [result.is_error && !denied && judged !== "too risky" && badge(cut ? "cut by the fork" : "failed"), h("small", "", took)] : badge(event.session_thread_id ? "subagent" : "open"),
    ];
    const summary = [h("b", "", revealed(event.name)), h("code", "", gist(event)), state];
    return h("article", "call", fold(summary, () => [callInput(event), content(result?.content), this.actions(event)]));
  }
}
