import { download, get, post, remove } from "./api.js";
import { link } from "./dom.js";
import { bytes, when } from "./format.js";
import { button, drastic, heading, listing, opener, refresh } from "./widgets.js";

/** @type {Column[]} */
export const FILE_COLUMNS = [
  ["Name", (f) => (f.downloadable ? button(f.filename, () => download(`/v1/files/${f.id}/content`, f.filename), "link") : f.filename)],
  ["Size", (f) => bytes(f.size_bytes)],
  ["Created", (f) => when(f.created_at)],
];

/** @type {Page} */
export const files = async () => [
  heading("Files", opener("Upload", [{ name: "file", label: "File", kind: "file" }], (_, data) => post("/v1/files", data).then(refresh))),
  await listing("/v1/files", [
    ...FILE_COLUMNS,
    ["Id", (f) => f.id],
    ["Actions", (f) => drastic("Delete", `${f.filename} is removed for good.`, () => remove(`/v1/files/${f.id}`))],
  ], "Upload a file, and sessions can mount it."),
];

/**
 * @param {string} label
 * @param {string} path
 */
const uploader = (label, path) =>
  opener(label, [{ name: "files[]", label: "A zip of the skill's folder", kind: "file", hint: "It must hold a SKILL.md." }], (_, data) => post(path, data).then(refresh));

/** @type {Page} */
export const skills = async () => [
  heading("Skills", uploader("New skill", "/v1/skills")),
  await listing("/v1/skills", [
    ["Name", (s) => link(`skills/${s.id}`, s.display_name)],
    ["Source", (s) => s.source.type],
    ["Updated", (s) => when(s.updated_at)],
  ], "A skill is a folder of instructions and scripts, which an agent reads when it needs them."),
];

/** @type {Page} */
export async function skill([id]) {
  const path = `/v1/skills/${id}`;
  const s = await get(path);
  const own = [drastic("Delete", "Agents that name it lose it.", () => remove(path), "skills"), uploader("New version", `${path}/versions`)];
  return [
    heading(s.display_name, s.source.type === "custom" && own),
    await listing(`${path}/versions`, [
      ["Version", (v) => button(v.id, () => download(`${path}/versions/${v.id}/content`, `${v.name}.zip`), "link")],
      ["Description", (v) => v.description],
      ["Created", (v) => when(v.created_at)],
    ], "It has no versions."),
  ];
}
