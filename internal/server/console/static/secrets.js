// Vaults, whose secrets only go in, and keys, whose secrets are shown once.
import { get, post, remove } from "./api.js";
import { h, link } from "./dom.js";
import { badge, when, words } from "./format.js";
import { drastic, go, heading, listing, opener, refresh, showOnce } from "./widgets.js";

/** @type {Page} */
export const vaults = async () => [
  heading("Vaults", opener("New vault", [{ name: "display_name", label: "Name" }], async (values) => go(`vaults/${(await post("/v1/vaults", values)).id}`))),
  await listing("/v1/vaults", [
    ["Name", (v) => link(`vaults/${v.id}`, v.display_name)],
    ["Id", (v) => v.id],
    ["Updated", (v) => when(v.updated_at)],
  ], "A vault holds secrets that the proxy adds to a session's requests. No sandbox ever sees them."),
];

/** @type {Field} */
const SECRET = { name: "secret", label: "Secret", kind: "password", hint: "It cannot be read again." };

/** @type {Record<string, string>} The field of the secret, by type of credential. */
const SECRET_FIELDS = { environment_variable: "secret_value", static_bearer: "token", mcp_oauth: "access_token" };

const LOCATIONS = [["header", "Headers"], ["header body", "Headers and body fields"], ["body", "Body fields"]];

/**
 * @param {string} value one of LOCATIONS
 * @returns {Field}
 */
const locationField = (value) => ({
  name: "location",
  label: "Sent in",
  options: LOCATIONS,
  value,
  hint: "Choose body fields only if the API needs them: a host may store a field and show it to others.",
});

/** @param {string} value one of LOCATIONS */
const injectionLocation = (value) => ({ header: value.includes("header"), body: value.includes("body") });

/** @param {Wire} auth */
const locationOf = (auth) => ["header", "body"].filter((part) => auth.injection_location?.[part]).join(" ");

/** @type {Page} */
export async function vault([id]) {
  const path = `/v1/vaults/${id}`;
  const add = (/** @type {Wire} */ auth) => post(`${path}/credentials`, { auth }).then(refresh);
  const variable = opener("Add a variable", [
    { name: "name", label: "Variable", hint: "Such as GITHUB_TOKEN. The sandbox gets a placeholder." },
    { name: "hosts", label: "Hosts that may receive it", hint: "Separated by spaces." },
    locationField("header"),
    SECRET,
  ], ({ name, hosts, location, secret }) =>
    add({
      type: "environment_variable",
      secret_name: name,
      secret_value: secret,
      networking: { type: "limited", allowed_hosts: hosts.split(/[\s,]+/).filter(Boolean) },
      injection_location: injectionLocation(location),
    }));
  const bearer = opener("Add an MCP token", [{ name: "url", label: "The MCP server's URL" }, SECRET], ({ url, secret }) =>
    add({ type: "static_bearer", mcp_server_url: url, token: secret }), "");
  return [
    heading((await get(path)).display_name, drastic("Delete", "All its secrets are erased.", () => remove(path), "vaults"), bearer, variable),
    await listing(`${path}/credentials`, [
      ["For", (c) => h("code", "", c.auth.secret_name ?? c.auth.mcp_server_url)],
      ["Kind", (c) => words(c.auth.type)],
      ["Hosts", (c) => c.auth.networking?.allowed_hosts?.join(", ") ?? c.auth.networking?.type],
      ["Sent in", (c) => LOCATIONS.find(([value]) => value === locationOf(c.auth))?.[1]],
      ["Updated", (c) => when(c.updated_at)],
      ["Actions", (c) => [
        c.auth.injection_location && opener("Location", [locationField(locationOf(c.auth))], ({ location }) =>
          post(`${path}/credentials/${c.id}`, { auth: { type: c.auth.type, injection_location: injectionLocation(location) } }).then(refresh), "quiet"),
        opener("Rotate", [SECRET], ({ secret }) => post(`${path}/credentials/${c.id}`, { auth: { type: c.auth.type, [SECRET_FIELDS[c.auth.type]]: secret } }).then(refresh), "quiet"),
        drastic("Remove", "The secret is erased, also for running sessions.", () => remove(`${path}/credentials/${c.id}`)),
      ]],
    ], "This vault holds no secret yet."),
  ];
}

/** @type {Page} */
export async function keys() {
  /** @type {Field[]} */
  const fields = [{ name: "name", label: "Name" }, { name: "role", label: "Role", options: [["member"], ["read-only"], ["admin"]] }];
  const create = opener("New key", fields, async (values) => {
    const { secret } = await post("/wakeful/v1/keys", values);
    showOnce("Your new key", secret);
    refresh();
  });
  return [
    heading("Keys", create),
    await listing("/wakeful/v1/keys", [
      ["Name", (k) => [k.name, " ", h("small", "", k.hint)]],
      ["Workspace", (k) => k.workspace],
      ["Role", (k) => (k.operator ? "operator" : k.role)],
      ["Created", (k) => when(k.created_at)],
      ["Actions", (k) => k.revoked_at ? badge("revoked") : !k.operator && drastic("Revoke", `Whatever uses ${k.name} stops at once.`, () => post(`/wakeful/v1/keys/${k.id}/revoke`))],
    ], "This workspace has no keys."),
  ];
}
