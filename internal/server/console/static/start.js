import { get, list, post } from "./api.js";
import { fill, h } from "./dom.js";
import { budgetOf } from "./steer.js";
import { copyable, form, go, heading, problem } from "./widgets.js";

export const STANDARD_TOOLS = [{ type: "agent_toolset_20260401" }];

/** @returns {Promise<string[]>} the ids of the models, real ones first */
export async function models() {
  const { data } = await get("/v1/models?limit=1000");
  const ids = data.map((/** @type {Wire} */ m) => m.id);
  return ids.toSorted((/** @type {string} */ a, /** @type {string} */ b) => Number(a.startsWith("scripted")) - Number(b.startsWith("scripted")));
}

/**
 * Returns the session's fields that the form may leave out.
 * @param {Record<string, string>} values
 */
export function extras({ vault, store, file, dollars }) {
  const resources = [store && { type: "memory_store", memory_store_id: store }, file && { type: "file", file_id: file }].filter(Boolean);
  return { ...(vault && { vault_ids: [vault] }), ...(resources.length > 0 && { resources }), ...(dollars && { budget: budgetOf(dollars) }) };
}

/**
 * Returns the program that does what the form does. JSON's strings are Python's too.
 * @param {Record<string, string>} values
 */
function snippet({ agent, environment, task, ...rest }) {
  const more = Object.entries(extras(rest)).map(([name, value]) => `\n    ${name}=${JSON.stringify(value)},`).join("");
  const [kind, id] = [agent.slice(0, agent.indexOf(":")), JSON.stringify(agent.slice(agent.indexOf(":") + 1))];
  return `# pip install anthropic; export ANTHROPIC_API_KEY=<a key of this server>
import anthropic

client = anthropic.Anthropic(base_url=${JSON.stringify(location.origin)})
agent = ${kind === "agent" ? id : `client.beta.agents.create(\n    name="Assistant", model=${id},\n    tools=${JSON.stringify(STANDARD_TOOLS)},\n).id`}
environment = ${environment === "new" ? 'client.beta.environments.create(name="Default").id' : JSON.stringify(environment)}
session = client.beta.sessions.create(
    agent=agent, environment_id=environment,${more}
)

with client.beta.sessions.events.stream(session.id) as events:
    task = {"type": "text", "text": ${JSON.stringify(task)}}
    client.beta.sessions.events.send(
        session.id, events=[{"type": "user.message", "content": [task]}]
    )
    for event in events:
        if event.type == "agent.message":
            print(event.content[0].text)
        if event.type == "session.status_idle":
            break
`;
}

/** @param {Record<string, string>} values */
async function begin({ agent, environment, task, ...rest }) {
  const id = agent.slice(agent.indexOf(":") + 1);
  const session = await post("/v1/sessions", {
    ...extras(rest),
    agent: agent.startsWith("agent:") ? id : (await post("/v1/agents", { name: "Assistant", model: id, tools: STANDARD_TOOLS })).id,
    environment_id: environment === "new" ? (await post("/v1/environments", { name: "Default" })).id : environment,
    title: [...task.trim().split("\n")[0].replace(/\p{C}/gu, " ")].slice(0, 80).join(""),
    initial_events: [{ type: "user.message", content: [{ type: "text", text: task }] }],
  });
  go(`sessions/${session.id}`);
}

/**
 * Returns a menu of objects that may be left alone, or no field if there are none.
 * @type {(name: string, label: string, among: Wire[]) => Field[]}
 */
export const choice = (name, label, among) =>
  among.length ? [{ name, label, optional: true, options: [["", "None"], ...among.map((o) => [o.id, o.display_name ?? o.name ?? o.filename])] }] : [];

/** @type {Page} Starts a session, with whatever it needs that there is not yet. */
export async function start([preferred]) {
  const [served, [agents, environments, vaults, stores, files]] = await Promise.all([
    models(),
    Promise.all(["agents", "environments", "vaults", "memory_stores", "files"].map((name) => list(`/v1/${name}`))),
  ]);
  const offline = served.every((id) => id.startsWith("scripted"));
  const whom = [...agents.map((a) => [`agent:${a.id}`, `${a.name} (${a.model.id})`]), ...served.map((id) => [`model:${id}`, `A new agent on ${id}`])];
  const hint = offline ? "This server has no real model. The scripted one runs each line that starts with “$ ”. For Claude, start it with WAKEFUL_ANTHROPIC_API_KEY." : "";
  const fields = form(
    [
      { name: "task", label: "Task", kind: "area", value: offline ? "$ uname -a" : "Write a program that prints the first ten primes, and test it.", hint },
      { name: "agent", label: "Agent", options: whom, value: `agent:${preferred}` },
      { name: "environment", label: "Environment", options: [...environments.map((e) => [e.id, e.name]), ["new", "A new one, which can reach any public host"]] },
      ...choice("vault", "Vault", vaults),
      ...choice("store", "Memory", stores),
      ...choice("file", "File", files.filter((f) => !f.scope)),
      { name: "dollars", label: "Budget", optional: true, hint: "In dollars. Empty is none." },
    ],
    "Start the session",
    begin,
  );
  const code = h("div");
  function draw() {
    try {
      fill(code, copyable(snippet(Object.fromEntries([...new FormData(fields)].map(([name, value]) => [name, String(value)])))));
    } catch (error) {
      fill(code, problem(error));
    }
  }
  fields.addEventListener("input", draw);
  draw();
  return [
    heading(agents.length ? "New session" : "Start your first session"),
    h("p", "lead", "An agent takes your task to a sandbox of its own, and you watch it work."),
    h("div", "halves", h("section", "card", fields), h("section", "", h("h2", "", "The same with the Python SDK"), code)),
  ];
}
