import { get, list, metadataPatch, post } from "./api.js";
import { fold, h, link, pre } from "./dom.js";
import { badge, when, words } from "./format.js";
import { defineOutcome } from "./outcomes.js";
import { choice, extras } from "./start.js";
import { drastic, go, heading, listing, opener, parseObject, problem, refresh, writer } from "./widgets.js";

/** @param {Wire} d */
const status = (d) => badge(d.archived_at ? "archived" : d.status);

/** @param {Wire} d */
const timing = ({ schedule }) => (schedule ? [h("code", "", schedule.expression), " ", h("small", "", schedule.timezone)] : "by hand");

/** @param {Wire} d whose times the API also gives while it is paused */
const upcoming = (d) => (d.status === "active" && d.schedule?.upcoming_runs_at) || [];

/**
 * @param {Wire} [schedule]
 * @returns {Field[]}
 */
const scheduleFields = (schedule) => [
  { name: "expression", label: "Schedule", value: schedule?.expression, optional: true, hint: "Cron: 0 9 * * 1-5 is 9:00 on weekdays. With none, it runs only by hand." },
  { name: "timezone", label: "Time zone", value: schedule?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone },
];

/** @param {Record<string, string>} values */
const scheduleOf = ({ expression, timezone }) => (expression.trim() ? { type: "cron", expression, timezone: timezone.trim() } : null);

/** @returns {Promise<Field[]>} */
async function newFields() {
  const [agents, environments, vaults, stores] = await Promise.all(["agents", "environments", "vaults", "memory_stores"].map((name) => list(`/v1/${name}`)));
  if (!agents.length || !environments.length) throw new Error("A deployment needs an agent and an environment. Create those first.");
  return [
    { name: "name", label: "Name" },
    { name: "task", label: "Task", kind: "area", hint: "Each run starts with this message." },
    ...scheduleFields(),
    { name: "agent", label: "Agent", options: agents.map((a) => [a.id, a.name]) },
    { name: "environment", label: "Environment", options: environments.map((e) => [e.id, e.name]) },
    ...choice("vault", "Vault", vaults),
    ...choice("store", "Memory", stores),
    { name: "rubric", label: "Rubric", kind: "area", optional: true, hint: "With one, a grader checks each run's work." },
    { name: "dollars", label: "Budget", optional: true, hint: "In dollars, for each run. Empty is none." },
  ];
}

/** @param {Record<string, string>} values */
async function create(values) {
  const { name, task, rubric, agent, environment } = values;
  const initial_events = [{ type: "user.message", content: [{ type: "text", text: task }] }, ...(rubric.trim() ? [defineOutcome(task, rubric)] : [])];
  const made = await post("/v1/deployments", { ...extras(values), name, agent, environment_id: environment, initial_events, schedule: scheduleOf(values) });
  go(`deployments/${made.id}`);
}

/** @type {Page} */
export const deployments = async () => [
  heading("Deployments", opener("New deployment", newFields, create)),
  await listing("/v1/deployments", [
    ["Name", (d) => link(`deployments/${d.id}`, d.name)],
    ["Status", status],
    ["Schedule", timing],
    ["Last run", (d) => d.schedule?.last_run_at && when(d.schedule.last_run_at)],
    ["Next run", (d) => upcoming(d).slice(0, 1).map(when)],
  ], "A deployment starts sessions on a schedule, with nobody there."),
];

/** @param {Wire} d */
const settings = ({ description, agent, environment_id, vault_ids, initial_events, resources, budget = null, metadata }) =>
  ({ description, agent, environment_id, vault_ids, initial_events, resources, budget, metadata });

/** @param {Wire} d */
const editor = (d) =>
  opener("Edit", [
    { name: "name", label: "Name", value: d.name },
    ...scheduleFields(d.schedule),
    { name: "rest", label: "Other settings", kind: "area", value: JSON.stringify(settings(d), null, 2), hint: "JSON, as the API takes it. If you change the resources, give their tokens again." },
  ], async (values) => {
    /** @type {Wire[]} */
    const [was, is] = [settings(d), { ...Object.fromEntries(Object.keys(settings(d)).map((name) => [name, null])), ...parseObject(values.rest) }];
    // Resources that are sent replace the stored ones, tokens and all.
    const changes = Object.fromEntries(Object.entries(is).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(was[name])));
    const metadata = metadataPatch(d.metadata, is.metadata);
    await post(`/v1/deployments/${d.id}`, { ...changes, metadata, name: values.name, schedule: scheduleOf(values) });
    refresh();
  }, "");

/** @type {Page} */
export async function deployment([id]) {
  const path = `/v1/deployments/${id}`;
  const d = await get(path);
  const agent = await get(`/v1/agents/${d.agent.id}`);
  async function run() {
    const { session_id } = await post(`${path}/run`);
    go(session_id ? `sessions/${session_id}` : `deployments/${id}`);
  }
  const [label, verb] = d.status === "paused" ? ["Unpause", "unpause"] : ["Pause", "pause"];
  const actions = !d.archived_at && [
    drastic("Archive", "It never runs again. Its sessions go on.", () => post(`${path}/archive`), "deployments"),
    editor(d),
    writer(label, () => post(`${path}/${verb}`).then(refresh)),
    writer("Run now", run, "primary"),
  ];
  const version = `version ${d.agent.version}${d.agent.version < agent.version ? ` of ${agent.version}` : ""}`;
  const cause = d.paused_reason?.error?.type;
  return [
    heading(d.name, actions),
    h("p", "facts", status(d), h("span", "", link(`agents/${agent.id}`, agent.name), `, ${version}`), h("span", "", timing(d)), h("code", "", id)),
    cause && problem(`It paused itself after a run failed: ${words(cause.replace(/_error$/, ""))}. Mend that, and unpause it.`),
    upcoming(d).length > 0 && [h("h2", "", "Next runs"), h("p", "facts", upcoming(d).map(when))],
    h("h2", "", "Runs"),
    await listing(`/v1/deployment_runs?deployment_id=${id}`, [
      ["Time", (r) => when(r.created_at)],
      ["Trigger", (r) => r.trigger_context.type],
      ["Session", (r) => (r.error ? [badge("failed"), " ", r.error.message] : link(`sessions/${r.session_id}`, r.session_id))],
    ], "It has not run yet."),
    h("div", "call", fold(h("b", "", "What each run starts from"), () => pre(settings(d)))),
  ];
}
