import { get, list, post, remove } from "./api.js";
import { diff } from "./diff.js";
import { fill, fold, h, link, pre } from "./dom.js";
import { badge, bytes, when } from "./format.js";
import { drastic, go, heading, listing, opener, problem, refresh } from "./widgets.js";

/** @type {Page} */
export const memoryStores = async () => [
  heading("Memory", opener("New store", [{ name: "name", label: "Name" }, { name: "description", label: "Description", optional: true }],
    async (values) => go(`memory/${(await post("/v1/memory_stores", values)).id}`))),
  await listing("/v1/memory_stores", [
    ["Store", (s) => link(`memory/${s.id}`, s.name)],
    ["Description", (s) => s.description],
    ["Updated", (s) => when(s.updated_at)],
  ], "A memory store is a folder of text that agents keep from one session to the next."),
];

/** @param {Wire} version */
const author = ({ created_by: by }) => (by.session_id ? link(`sessions/${by.session_id}`, by.session_id) : `the key ${by.api_key_id}`);

/** @type {Page} */
export async function memoryStore([id]) {
  const path = `/v1/memory_stores/${id}`;
  const add = opener("New memory", [{ name: "path", label: "Path", value: "/notes.md" }, { name: "content", label: "Text", kind: "area", optional: true }],
    (values) => post(`${path}/memories`, values).then(refresh));
  return [
    heading((await get(path)).name, drastic("Delete", "Its memories and their history are removed for good.", () => remove(path), "memory"), add),
    await listing(`${path}/memories`, [
      ["Path", (m) => link(`memory/${id}/${m.id}`, m.path)],
      ["Size", (m) => bytes(m.content_size_bytes)],
      ["Updated", (m) => when(m.updated_at)],
    ], "Nothing is remembered yet."),
    h("h2", "", "History"),
    await listing(`${path}/memory_versions`, [
      ["Path", (v) => link(`memory/${id}/${v.memory_id}`, v.path ?? "(redacted)")],
      ["Change", (v) => badge(v.operation)],
      ["By", author],
      ["Time", (v) => when(v.created_at)],
    ], "Every change shows here."),
  ];
}

/** @type {Page} One memory and its versions, which outlast it. */
export async function memory([storeId, id]) {
  const store = `/v1/memory_stores/${storeId}`;
  const path = `${store}/memories/${id}`;
  const versions = await list(`${store}/memory_versions?memory_id=${id}`);
  const m = versions[0]?.operation === "deleted" ? null : await get(path);
  const text = async (/** @type {Wire | undefined} */ v) => (v && (await get(`${store}/memory_versions/${v.id}`)).content) ?? "";
  const history = versions.map((v, i) =>
    h("div", "call", fold([badge(v.redacted_at ? "redacted" : v.operation), when(v.created_at)], () => {
      const change = h("div");
      Promise.all([text(versions[i + 1]), text(v)]).then((texts) => fill(change, diff(...texts)), (error) => fill(change, problem(error)));
      const redact = drastic("Redact", "This version's text is erased for good.", () => post(`${store}/memory_versions/${v.id}/redact`));
      return [h("small", "", "By ", author(v)), change, i > 0 && !v.redacted_at && redact];
    })));
  const actions = m && [
    drastic("Delete", "Its versions stay in the history.", () => remove(`${path}?expected_content_sha256=${m.content_sha256}`)),
    opener("Edit", [{ name: "content", label: "Text", kind: "area", value: m.content, optional: true }], ({ content }) =>
      post(path, { content, precondition: { type: "content_sha256", content_sha256: m.content_sha256 } }).then(refresh)),
  ];
  return [heading(m?.path ?? versions[0].path ?? id, actions ?? badge("deleted")), m && pre(m.content), h("h2", "", "Versions"), history];
}
