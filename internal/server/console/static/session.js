import { download, get, post, Refusal, remove, sleep } from "./api.js";
import { steps, timeline } from "./charts.js";
import { Conversation } from "./conversation.js";
import { fill, h, link } from "./dom.js";
import { FILE_COLUMNS } from "./files.js";
import { badge, cost, dollars, duration, when } from "./format.js";
import { outcomeOpener } from "./outcomes.js";
import { askCard, budgetOf, composer, send, showRequest, stepActions } from "./steer.js";
import { follow } from "./stream.js";
import { button, dialog, drastic, heading, listing, opener, problem, writer } from "./widgets.js";

/** @type {Column[]} */
const EGRESS = [
  ["Time", (r) => when(r.created_at)],
  ["Request", (r) => h("code", "", `${r.method} ${r.host}:${r.port}${r.path}`)],
  ["By", (r) => r.purpose],
  ["Decision", (r) => [badge(r.decision), " ", r.reason]],
  ["Credentials", (r) => r.credential_ids.join(", ")],
];

/** @param {string} id */
function records(id) {
  const open = (/** @type {string} */ title, /** @type {Parameters<typeof listing>} */ ...what) =>
    button(title, async () => dialog(title, await listing(...what)).classList.add("wide"));
  return [
    h("div", "actions",
      open("Outputs", `/v1/files?scope_id=${id}`, FILE_COLUMNS, "Files that the agent leaves in /mnt/session/outputs show here."),
      open("Network audit", `/wakeful/v1/sessions/${id}/egress?order=desc`, EGRESS, "This session has made no request."),
      writer("Export", () => download(`/wakeful/v1/sessions/${id}/export`, `${id}.tar`))),
    h("div", "actions",
      drastic("Archive", "The session can still be read, but takes no more messages.", () => post(`/v1/sessions/${id}/archive`)),
      drastic("Delete", "Its events, workspace and outputs are removed for good.", () => remove(`/v1/sessions/${id}`), "sessions")),
  ];
}

/**
 * @param {Wire[]} threads
 * @param {string | undefined} present
 */
function threadTabs(threads, present) {
  return threads.length > 1 && threads.map(({ id, session_id, parent_thread_id, agent, status }) => {
    const own = parent_thread_id ? id : undefined;
    return h("a", { href: `#/sessions/${session_id}/${own ?? ""}`, "aria-current": own === present && "page" }, agent.name ?? "advisor", " ", badge(status));
  });
}

/** The least time between two readings of the timeline, and of the cost, while nothing else changes. */
const [TIMELINE_MS, FACTS_MS] = [1000, 5000];

/** @type {Page} One session, as its primary thread or a subagent's sees it. */
export async function session([id, thread], signal) {
  const path = `/v1/sessions/${id}`;
  let s = await get(path);
  const conversation = new Conversation(s, (event) => stepActions(s, event));
  const [facts, tabs, asks, trouble, failure, time, plot] = [h("p", "facts"), h("div", "tabs"), h("div", { "aria-live": "polite" }), h("div"), h("div"), h("div"), h("div")];
  const interrupt = h("span", { hidden: true }, writer("Interrupt", () => send(id, { type: "user.interrupt", session_thread_id: thread })));
  const raise = h("span", { hidden: true }, opener("Raise the budget", [{ name: "dollars", label: "The new cap, in dollars" }], ({ dollars }) => post(path, { budget: budgetOf(dollars) }), ""));
  const pursue = h("span", { hidden: true }, outcomeOpener(id));
  const compose = !thread && !s.archived_at && composer(id, (event) => conversation.expect(event));
  /** @type {Mark[]} */
  const marks = [];
  /** @type {Wire[]} */
  let threads = [];
  const drawn = { asks: "", tabs: "" };
  /** When each part is to be read again. */
  const due = { timeline: 0, facts: Infinity, threads: 0 };
  const within = (/** @type {keyof due} */ part, /** @type {number} */ ms) => (due[part] = Math.min(due[part], Date.now() + ms));

  /**
   * @template T
   * @param {keyof due} part
   * @param {() => Promise<T>} read
   */
  async function ifDue(part, read) {
    if (Date.now() < due[part]) return;
    due[part] = Infinity;
    await read().catch((error) => {
      if (!(error instanceof Refusal)) within(part, 2000);
      throw error;
    });
  }

  const focusBelow = () => (asks.querySelector("section") ?? (compose ? compose.querySelector("textarea") : null))?.focus();

  /** @param {Ask[]} waiting */
  function drawAsks(waiting) {
    const [ask] = waiting.filter((a) => conversation.call(a.event_id)).toSorted((a, b) => Number(b.for === "confirmation") - Number(a.for === "confirmation"));
    const asker = threads.find((t) => t.id === ask?.thread_id)?.agent.name ?? conversation.runs.agent(ask?.thread_id ?? "")?.name;
    const aside = [asker && `from ${asker}`, waiting.length > 1 && `1 of ${waiting.length}`].filter(Boolean).join(" · ");
    const now = ask ? ask.event_id + ask.for : "";
    if (now === drawn.asks) return void (ask && asks.querySelector("h2 small")?.replaceChildren(aside));
    drawn.asks = now;
    const focused = asks.contains(document.activeElement);
    fill(asks, ask && askCard(id, ask, conversation.call(ask.event_id) ?? {}, aside));
    if (focused) focusBelow();
  }

  /** @type {Ask[]} */
  let waiting = [];
  function draw() {
    const asked = waiting.some((ask) => ask.for === "confirmation");
    interrupt.hidden = !waiting.length && !["running", "rescheduling"].includes(s.status);
    pursue.hidden = !compose || !interrupt.hidden;
    raise.hidden = !s.budget || Boolean(s.archived_at);
    const spent = s.usage.list_cost && `${cost(s)}${s.budget ? ` of ${dollars(s.budget.max_list_cost.amount / 100)}` : ""}`;
    const figures = [link(`agents/${s.agent.id}`, s.agent.name), s.agent.model.id, `${duration(s.stats.active_seconds * 1000)} active`, spent];
    if (s.deployment_id) figures.push(link(`deployments/${s.deployment_id}`, "started by a deployment"));
    if (marks.some((mark) => mark.type === "log.forked")) figures.push("a fork: its steps include its parent's, and its cost does not");
    const focused = facts.contains(document.activeElement);
    fill(facts, badge(asked ? "waiting" : s.status), figures.map((figure) => figure && h("span", "", figure)));
    if (focused) facts.querySelector("a")?.focus();
    drawAsks(waiting);
    const now = threads.map((t) => t.id + t.status).join();
    if (now !== drawn.tabs) fill(tabs, threadTabs(threads, thread));
    drawn.tabs = now;
  }

  async function readTimeline() {
    let page;
    do {
      page = await get(`/wakeful/v1/sessions/${id}/timeline?after=${marks.at(-1)?.position ?? 0}`);
      marks.push(...page.data);
    } while (page.has_more && !signal.aborted);
    waiting = page.waiting.filter((/** @type {Ask} */ ask) => !thread || ask.thread_id === thread);
    draw();
    const mine = marks.filter((mark) => mark.thread_id === thread || mark.type === "brain.resumed");
    const last = mine.at(-1);
    const busy = Boolean(last) && s.status !== "terminated" && !/terminated|forked/.test(last?.type ?? "");
    fill(time, timeline(mine, busy && (waiting.length > 0 || s.status === "running"), s.created_at));
    if (!plot.matches(":focus-within, :hover") || !plot.querySelector("svg")) fill(plot, steps(mine, (step) => showRequest(id, step).catch((error) => dialog("What the model saw", problem(error)))));
  }

  /** A run's agents are on its card, and only the one that is shown has a tab. */
  async function readThreads() {
    /** @type {Wire[]} */
    const found = [];
    for (let next = ""; next !== null && !signal.aborted; ) {
      const page = await get(`${path}/threads?limit=1000${next && `&page=${encodeURIComponent(next)}`}`);
      found.push(...page.data.filter((/** @type {Wire} */ t) => !t.workflow_run_id || t.id === thread));
      next = page.next_page ?? null;
    }
    threads = found;
    draw();
  }

  /** @param {Wire} event */
  function hear(event) {
    conversation.add(event);
    const turning = /^(session\.|user\.tool_confirmation|user\.custom)/.test(event.type);
    if (event.id || (event.type === "ping" && !interrupt.hidden)) within("timeline", turning ? 0 : TIMELINE_MS);
    if (event.id) within("facts", turning ? 0 : FACTS_MS);
    const hasTab = event.type.startsWith("session.thread_") && !conversation.runs.agent(event.session_thread_id);
    if (hasTab && (threads.length > 1 || event.type.endsWith("created"))) within("threads", 0);
  }

  /** @param {boolean} connected */
  function report(connected) {
    conversation.report(connected);
    fill(trouble, !connected && h("p", { class: "problem", role: "status" }, "The connection is lost. Reconnecting…"));
  }

  const own = thread ? `${path}/threads/${thread}` : path;
  const over = async () => (await get(own)).status === "terminated" || (Boolean(thread) && (await get(path)).status === "terminated");
  follow(thread ? `${own}/stream` : `${path}/events/stream`, signal, hear, report, over).catch((error) => fill(trouble, problem(error)));
  void (async () => {
    // A list has the queued messages last, and a stream does not have them.
    const latest = !thread && s.status !== "idle" && (await get(`${path}/events?order=desc&limit=20&types[]=user.message`).catch(() => null));
    for (const event of latest ? latest.data.toReversed() : []) if (!event.processed_at) conversation.expect(event);
    for (; !signal.aborted; await sleep(300)) {
      try {
        await ifDue("timeline", readTimeline);
        await ifDue("facts", async () => ((s = await get(path)), draw()));
        await ifDue("threads", readThreads);
        if (Object.values(due).every((at) => at === Infinity)) fill(failure);
      } catch (error) {
        fill(failure, !trouble.hasChildNodes() && problem(error));
      }
    }
  })();

  const skip = button("Skip the conversation", focusBelow, "skip");
  const talk = h("div", "talk", heading(s.title || id, raise, interrupt, pursue), facts, tabs, trouble, failure, skip, conversation.element, asks, compose);
  return h("div", "session", talk, h("aside", "", h("h2", "", "Timeline"), time, h("h2", "", "Steps"), plot, h("h2", "", "Records"), records(id)));
}
