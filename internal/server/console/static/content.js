// How the parts of messages and calls are shown.
import { request } from "./api.js";
import { diff } from "./diff.js";
import { h, pre } from "./dom.js";
import { words } from "./format.js";

/** Only pictures that hold no script, and only from this server. */
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** @param {Wire} source */
function picture(source) {
  const image = h("img", { alt: "An image in the conversation" });
  if (source.type === "base64" && PICTURES.includes(source.media_type)) {
    image.src = `data:${source.media_type};base64,${source.data}`;
  } else if (source.type === "file") {
    image.addEventListener("load", () => URL.revokeObjectURL(image.src));
    request(`/v1/files/${encodeURIComponent(source.file_id)}/content`)
      .then(async (response) => (image.src = URL.createObjectURL(await response.blob())))
      .catch(() => (image.alt = "An image that is no longer stored"));
  } else {
    return h("p", "note", `An image that is not loaded: ${source.url ?? source.media_type}`);
  }
  return image;
}

/**
 * @param {Wire[] | null | undefined} blocks
 * @param {(text: string) => Child} show
 * @returns {Child}
 */
export function content(blocks, show = pre) {
  return (blocks ?? []).map((block) => {
    if (block.type === "text") return show(block.text);
    if (block.type === "image") return picture(block.source);
    if (block.type === "document") return h("p", "note", `A document: ${block.title ?? block.source?.media_type ?? "untitled"}`);
    if (block.type === "tool_result") return [h("small", "", "tool result"), content(block.content)];
    return [h("small", "", words(block.type)), pre(block.thinking ?? block)];
  });
}

/** Makes visible what could have a command read as another. */
export const revealed = (/** @type {string} */ text) =>
  text.replace(/(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/** Keeps padding from pushing the rest of a command out of sight. */
const unpadded = (/** @type {string} */ text) =>
  text.replace(/\s{4,}/g, (gap) => {
    const blank = gap.split("\n").length - 2;
    return blank > 2 ? `\n⟨${blank} blank lines⟩\n` : gap.length > 100 ? `⟨${gap.length} spaces⟩${blank < 0 ? "" : "\n"}` : gap;
  });

/** @param {Wire} call */
export function gist({ input }) {
  const main = ["command", "file_path", "pattern", "url", "query"].map((name) => input?.[name]).find((value) => typeof value === "string");
  return revealed((main ?? JSON.stringify(input ?? {})).slice(0, 200)).replaceAll("\n", " ⏎ ");
}

/**
 * Shows all of a call's input, since a person may approve it by this.
 * @param {Wire} call
 */
export function callInput({ name, input, type }) {
  const rest = { ...input };
  const take = (/** @type {string[]} */ ...fields) => {
    if (type !== "agent.tool_use" || fields.some((field) => typeof rest[field] !== "string")) return null;
    const texts = fields.map((field) => revealed(rest[field]));
    for (const field of fields) delete rest[field];
    return texts;
  };
  const edit = name === "edit" && take("file_path", "old_string", "new_string");
  const write = name === "write" && take("file_path", "content");
  const bash = name === "bash" && take("command");
  return [
    edit && [h("small", "", edit[0]), diff(edit[1], edit[2], Infinity)],
    write && [h("small", "", write[0]), diff("", write[1])],
    bash && pre(unpadded(bash[0])),
    Object.keys(rest).length > 0 && pre(revealed(JSON.stringify(rest, null, 2))),
  ];
}
