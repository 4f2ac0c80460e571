import { get, post, remove } from "./api.js";
import { h, link } from "./dom.js";
import { when } from "./format.js";
import { drastic, empty, heading, listing, opener, parseObject, refresh, table } from "./widgets.js";

const DEFAULT = { name: "", config: { type: "cloud", networking: { type: "limited", allowed_hosts: [], allow_package_managers: true } } };

/**
 * The API keeps what an update leaves out, and a person who deletes a line means it to go.
 * @param {Wire} config
 */
function whole({ networking, packages, ...rest }) {
  if (rest.type !== "cloud") return { networking, packages, ...rest };
  const none = { apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] };
  const closed = { type: "limited", allowed_hosts: [], allow_mcp_servers: false, allow_package_managers: false };
  return { ...rest, packages: { ...none, ...packages }, networking: networking?.type === "unrestricted" ? networking : { ...closed, ...networking } };
}

/** @param {Wire} e */
function reach({ config: { networking: n } }) {
  if (n?.type !== "limited") return n?.type;
  return [...n.allowed_hosts, n.allow_package_managers && "package managers", n.allow_mcp_servers && "MCP servers"].filter(Boolean).join(", ") || "none";
}

/**
 * @param {string} label
 * @param {string} path
 * @param {Wire} e
 * @param {string} kind
 */
const editor = (label, path, e, kind) =>
  opener(label, [
    { name: "name", label: "Name", value: e.name },
    { name: "config", label: "Network and packages", kind: "area", value: JSON.stringify(e.config, null, 2), hint: "JSON, as the API takes it." },
  ], ({ name, config }) => post(path, { name, config: whole(parseObject(config)) }).then(refresh), kind);

/** @type {Page} */
export const environments = async () => [
  heading("Environments", editor("New environment", "/v1/environments", DEFAULT, "primary")),
  await listing("/v1/environments", [
    ["Name", (e) => [e.name, " ", h("small", "", e.id)]],
    ["Runs on", (e) => (e.config.type === "cloud" ? "this server" : "workers")],
    ["Network", reach],
    ["Updated", (e) => when(e.updated_at)],
    ["Actions", (e) => [
      editor("Edit", `/v1/environments/${e.id}`, e, "quiet"),
      drastic("Archive", `Sessions in ${e.name} go on, but no new one can use it.`, () => post(`/v1/environments/${e.id}/archive`)),
      drastic("Delete", `${e.name} is removed for good.`, () => remove(`/v1/environments/${e.id}`)),
    ]],
  ], "An environment says what a sandbox may reach and what is installed in it."),
];

/** @type {Page} */
export async function sandboxes() {
  const { data } = await get("/wakeful/v1/sandboxes");
  /** @type {Column[]} */
  const columns = [
    ["Sandbox", (b) => h("code", "", b.id)],
    ["Session", (b) => link(`sessions/${b.session_id}`, b.session_id)],
    ["Provider", (b) => b.provider ?? "default"],
    ["Image", (b) => b.image ?? "default"],
  ];
  return [heading("Live sandboxes"), data.length ? table(columns, data) : empty("None is running. One starts with a session's first call, and stops when idle.")];
}
