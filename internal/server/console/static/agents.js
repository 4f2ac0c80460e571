import { get, list, metadataPatch, post } from "./api.js";
import { diff } from "./diff.js";
import { fold, h, link, pre } from "./dom.js";
import { badge, when } from "./format.js";
import { models, STANDARD_TOOLS } from "./start.js";
import { drastic, go, heading, listing, opener, parseObject, refresh, writer } from "./widgets.js";

/** @param {Wire} a */
const settings = ({ description, tools, mcp_servers, skills, multiagent, metadata }) => ({ description, tools, mcp_servers, skills, multiagent, metadata });

/** @param {Wire} a */
const asText = (a) => `name: ${a.name}\nmodel: ${JSON.stringify(a.model)}\nsystem:\n${a.system ?? ""}\n\n${JSON.stringify(settings(a), null, 2)}`;

/**
 * @param {Wire} a
 * @returns {Promise<Field[]>}
 */
const fields = async (a) => [
  { name: "name", label: "Name", value: a.name },
  { name: "model", label: "Model", value: a.model?.id ?? (await models())[0] },
  { name: "system", label: "System prompt", kind: "area", value: a.system ?? "", optional: true },
  { name: "rest", label: "Tools and other settings", kind: "area", value: JSON.stringify(settings(a), null, 2), hint: "JSON, as the API takes it." },
];

/** @type {Page} */
export async function agents() {
  const create = opener("New agent", () => fields({ tools: STANDARD_TOOLS }), async ({ name, model, system, rest }) =>
    go(`agents/${(await post("/v1/agents", { ...parseObject(rest), name, model, system: system || null })).id}`));
  return [
    heading("Agents", create),
    await listing("/v1/agents", [
      ["Name", (a) => link(`agents/${a.id}`, a.name)],
      ["Model", (a) => a.model.id],
      ["Version", (a) => a.version],
      ["Updated", (a) => when(a.updated_at)],
    ], "An agent is a model with a prompt and tools. Create one, and start sessions with it."),
  ];
}

/** @type {Page} */
export async function agent([id]) {
  const path = `/v1/agents/${id}`;
  const [a, versions] = await Promise.all([get(path), list(`${path}/versions`)]);
  const edit = opener("Edit", () => fields(a), async ({ name, model, system, rest }) => {
    const changes = parseObject(rest);
    const metadata = metadataPatch(a.metadata, changes.metadata);
    const cleared = { description: null, tools: [], mcp_servers: [], skills: [], multiagent: null };
    await post(path, { ...cleared, ...changes, metadata, name, model: model === a.model.id ? undefined : model, system: system || null, version: a.version });
    refresh();
  }, "");
  const archive = drastic("Archive", "Its sessions go on, but no new one can use it.", () => post(`${path}/archive`), "agents");
  versions.sort((x, y) => y.version - x.version);
  const history = versions.map((v, i) => {
    const change = fold([h("b", "", `Version ${v.version}`), when(v.updated_at)], () => (versions[i + 1] ? diff(asText(versions[i + 1]), asText(v)) : pre(asText(v))));
    return h("div", "call", Object.assign(change, { open: i === 0 }));
  });
  return [
    heading(a.name, a.archived_at ? badge("archived") : [archive, edit, writer("Start a session", () => go(`new/${id}`), "primary")]),
    h("p", "facts", h("span", "", a.model.id), h("code", "", id)),
    a.system && [h("h2", "", "System prompt"), pre(a.system)],
    h("h2", "", "Versions"),
    history,
  ];
}
