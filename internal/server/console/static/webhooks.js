import { get, post, remove } from "./api.js";
import { fold, h, link, pre } from "./dom.js";
import { badge, when } from "./format.js";
import { button, drastic, go, heading, listing, opener, refresh, showOnce, writer } from "./widgets.js";

const PATH = "/v1/organizations/webhooks";

/**
 * @param {Wire} e
 * @returns {Field[]}
 */
const fields = (e) => [
  { name: "name", label: "Name", value: e.name, optional: true },
  { name: "url", label: "URL", value: e.url },
  { name: "events", label: "Events", kind: "area", value: e.enabled_events.join("\n"), hint: "One a line. A wrong one gets you the list of all." },
];

/** @param {Record<string, string>} values */
const bodyOf = ({ name, url, events }) => ({ name, url: url.trim(), enabled_events: events.split(/[\s,]+/).filter(Boolean) });

/** @type {Page} */
export async function webhooks() {
  const usual = { enabled_events: ["session.status_idled", "session.requires_action", "deployment_run.failed"] };
  const create = opener("New webhook", fields(usual), async (values) => {
    const made = await post(PATH, bodyOf(values));
    showOnce("Its signing secret", made.signing_secret);
    go(`webhooks/${made.id}`);
  });
  return [
    heading("Webhooks", create),
    await listing(PATH, [
      ["Name", (e) => link(`webhooks/${e.id}`, e.name || e.id)],
      ["State", (e) => badge(e.state)],
      ["URL", (e) => h("code", "", e.url)],
      ["Events", (e) => e.enabled_events.length],
    ], "A webhook calls your server when a session finishes, needs approval, or something else happens."),
  ];
}

/** @type {Page} */
export async function webhook([id]) {
  const [path, deliveries] = [`${PATH}/${id}`, `/wakeful/v1/webhooks/${id}/deliveries`];
  const e = await get(path);
  const [label, state] = e.state === "enabled" ? ["Disable", "disabled"] : ["Enable", "enabled"];
  const rotate = async () => showOnce("Its signing secret", (await post(`${path}/regenerate_signing_secret`)).signing_secret);
  return [
    heading(e.name || id,
      drastic("Delete", "Deliveries that wait are never sent.", () => remove(path), "webhooks"),
      drastic("Replace the secret", "Your receiver refuses deliveries until it has the new one. They are tried again for a day.", rotate),
      writer(label, () => post(path, { state }).then(refresh)),
      opener("Edit", fields(e), (values) => post(path, bodyOf(values)).then(refresh), ""),
      button("Refresh", refresh)),
    h("p", "facts", badge(e.state), h("code", "", e.url)),
    h("p", "lead", e.enabled_events.join(", ")),
    h("h2", "", "Deliveries"),
    await listing(deliveries, [
      ["Time", (d) => when(d.event.created_at)],
      ["Event", (d) => fold(d.event.data.type, () => pre(d.event))],
      ["State", (d) => [badge(d.state), " ", d.last_result, d.next_attempt_at && h("small", "", " next at ", when(d.next_attempt_at))]],
      ["Tries", (d) => d.attempts],
      ["Actions", (d) => writer("Send again", () => post(`${deliveries}/${d.id}/resend`).then(refresh), "quiet")],
    ], "Nothing has happened that it asks for. Deliveries are kept for a week."),
  ];
}
