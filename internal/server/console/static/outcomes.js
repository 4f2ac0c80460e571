// Outcomes in a session: setting one, and what its grader made of the work.
import { get } from "./api.js";
import { callInput, content, gist, revealed } from "./content.js";
import { fold, h } from "./dom.js";
import { badge, words } from "./format.js";
import { markdown, plain } from "./markdown.js";
import { send } from "./steer.js";
import { button, dialog, empty, opener } from "./widgets.js";

/**
 * @param {string} description
 * @param {string} rubric
 * @param {number} [rounds]
 */
export const defineOutcome = (description, rubric, rounds) =>
  ({ type: "user.define_outcome", description, rubric: { type: "text", content: rubric }, max_iterations: rounds });

/** @param {string} id */
export const outcomeOpener = (id) =>
  opener("Set an outcome", [
    { name: "description", label: "What is to be done", kind: "area" },
    { name: "rubric", label: "Rubric", kind: "area", hint: "A grader holds the work against this, and sends it back until it passes." },
    { name: "rounds", label: "Gradings at most", value: "3", options: [["1"], ["2"], ["3"], ["5"], ["10"], ["20"]] },
  ], ({ description, rubric, rounds }) => send(id, defineOutcome(description, rubric, Number(rounds))), "");

/**
 * @param {string} id
 * @param {Wire} end
 */
async function showGrading(id, end) {
  const range = new URLSearchParams({ thread_id: "grader", after: end.outcome_evaluation_start_id, before: end.id });
  /** @type {Wire[]} */
  const events = [];
  for (let more = true; more; ) {
    const page = await get(`/wakeful/v1/sessions/${id}/events?${range}`);
    events.push(...page.data);
    range.set("after", String(events.at(-1)?.position));
    more = page.has_more;
  }
  const calls = events.filter((e) => e.type === "agent.tool_use").map((call) =>
    fold([h("b", "", revealed(call.name)), h("code", "", gist(call))], () => [callInput(call), content(events.find((e) => e.tool_use_id === call.id)?.content)]));
  dialog("What the grader did", calls.length ? h("div", "call", calls) : empty("It made no call.")).classList.add("wide");
}

/** @type {Record<string, (event: Wire, sessionId: string) => HTMLElement>} */
export const OUTCOME_CARDS = {
  "user.define_outcome": (e) =>
    h("article", "message user", h("header", "", h("h2", "", "Outcome")), plain(e.description), fold("Rubric", () => plain(e.rubric.content))),
  "span.outcome_evaluation_end": (e, id) => {
    const look = e.outcome_evaluation_start_id && h("div", "actions step", button("What the grader did", () => showGrading(id, e), "quiet"));
    return h("article", "message", h("header", "", h("h2", "", "Grader ", badge(words(e.result))), look), markdown(e.explanation));
  },
};
