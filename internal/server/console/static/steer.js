// What a person can do to a session.
import { get, mayWrite, post } from "./api.js";
import { callInput, content, revealed } from "./content.js";
import { fold, h, pre } from "./dom.js";
import { words } from "./format.js";
import { dialog, form, go, opener, writer } from "./widgets.js";

/**
 * @param {string} id
 * @param {Wire} event
 */
export const send = (id, event) => post(`/v1/sessions/${id}/events`, { events: [event] });

/**
 * @param {string} id
 * @param {string} eventId
 */
export async function showRequest(id, eventId) {
  const seen = await get(`/wakeful/v1/sessions/${id}/context?event_id=${encodeURIComponent(eventId)}`);
  const messages = seen.messages.map((/** @type {Wire} */ m, /** @type {number} */ i) => {
    const kinds = m.content.map((/** @type {Wire} */ block) => block.text?.slice(0, 120) ?? block.name ?? words(block.type)).join(" · ");
    return Object.assign(fold([h("b", "", m.role), h("code", "", kinds)], () => content(m.content)), { open: i === seen.messages.length - 1 });
  });
  const fixed = [fold(h("b", "", "system prompt"), () => pre(seen.system)), fold(h("b", "", `${seen.tools.length} tools`), () => pre(seen.tools))];
  dialog("What the model saw", h("p", "lead", seen.model), h("div", "call", fixed, messages)).classList.add("wide");
}

/**
 * @param {Wire} session
 * @param {Wire} event
 */
export function stepActions({ id, title }, event) {
  async function fork() {
    const made = await post(`/wakeful/v1/sessions/${id}/fork`, { event_id: event.id });
    await post(`/v1/sessions/${made.id}`, { title: `Fork of ${[...(title || id)].slice(0, 200).join("")}` });
    go(`sessions/${made.id}`);
  }
  return h("div", "actions step", writer("What the model saw", () => showRequest(id, event.id), "quiet"), writer("Fork from here", fork, "quiet"));
}

/** A click that was meant for the card before must not approve this one. */
const ARMING_MS = 700;

/**
 * The card of one call that waits.
 * @param {string} id
 * @param {Ask} ask
 * @param {Wire} call
 * @param {string} aside who asks, and how many more wait
 */
export function askCard(id, ask, call, aside) {
  const name = revealed([call.mcp_server_name, call.name].filter(Boolean).join(" · "));
  const input = h("div", { class: "input", tabindex: 0 }, callInput(call));
  const more = h("small", { hidden: true }, "There is more of it below. Scroll before you answer.");
  new ResizeObserver(() => (more.hidden = input.scrollHeight <= input.clientHeight)).observe(input);
  const card = (/** @type {string} */ title, /** @type {Child[]} */ ...choices) =>
    h("section", { class: "approval", tabindex: -1 }, h("h2", "", title, " ", h("small", "", aside)), input, h("div", "actions", choices, more));
  if (ask.for === "worker") return card(`Waiting for a worker to run ${name}`);
  if (ask.for === "result") {
    return card(`Waiting for the client's result of ${name}`, opener("Answer", [{ name: "text", label: "Result", kind: "area" }], ({ text }) =>
      send(id, { type: "user.custom_tool_result", custom_tool_use_id: call.id, content: [{ type: "text", text }] })));
  }
  const verdict = { type: "user.tool_confirmation", tool_use_id: call.id };
  const deny = form([{ name: "reason", label: "What the agent is told", optional: true }], "Deny the call", ({ reason }) =>
    send(id, { ...verdict, result: "deny", deny_message: reason || undefined }), "danger");
  const approve = writer("Approve", () => send(id, { ...verdict, result: "allow" }), "primary");
  if (approve instanceof HTMLElement) {
    approve.ariaBusy = "true";
    setTimeout(() => (approve.ariaBusy = null), ARMING_MS);
  }
  const doubt = call.evaluation?.type === "auto" ? "It was not judged safe. " : "";
  return card(`${doubt}Allow this call of ${name}?`, approve, writer("Deny", () => dialog("Deny", deny)));
}

/** @param {string} dollars as a person typed them */
export function budgetOf(dollars) {
  if (!/^\d{1,9}(\.\d\d?)?$/.test(dollars.trim())) throw new Error("Write the budget in dollars, such as 5 or 2.50.");
  return { type: "limit", max_list_cost: { currency: "USD", amount: String(Math.round(Number(dollars) * 100)) } };
}

/**
 * @param {string} id
 * @param {(event: Wire) => void} accepted
 */
export function composer(id, accepted) {
  if (!mayWrite()) return h("p", "note", "Your key can only read.");
  const text = h("textarea", { rows: 2, "aria-label": "Message", placeholder: "Message the agent", title: "Enter sends, and Shift+Enter starts a line." });
  const submit = writer("Send", async () => {
    const typed = text.value;
    if (!typed.trim()) return;
    accepted((await send(id, { type: "user.message", content: [{ type: "text", text: typed }] })).data[0]);
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
  }, "primary");
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !(submit instanceof HTMLElement)) return;
    event.preventDefault();
    submit.click();
  });
  return h("div", "composer", text, submit);
}
