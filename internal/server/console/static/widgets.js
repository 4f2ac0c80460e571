import { get, mayWrite, paged } from "./api.js";
import { fill, h, pre } from "./dom.js";

/** @param {unknown} error */
export const problem = (error) => h("p", { class: "problem", role: "alert" }, error instanceof Error ? error.message : String(error));

/** Draws the present page again. */
export const refresh = () => dispatchEvent(new Event("hashchange"));

/** @param {string} path */
export function go(path) {
  if (location.hash === `#/${path}`) refresh();
  else location.hash = `#/${path}`;
}

/**
 * @param {Child} title
 * @param {...Child} actions
 */
export const heading = (title, ...actions) => h("header", "heading", h("h1", "", title), h("div", "actions", actions));

/** @param {...Child} text */
export const empty = (...text) => h("p", "empty", text);

/**
 * @param {string} title
 * @param {...Child} content
 */
export function dialog(title, ...content) {
  const element = h("dialog", { "aria-label": title });
  element.addEventListener("close", () => element.remove());
  const close = h("button", { class: "quiet", click: () => element.close() }, "Close");
  document.body.append(fill(element, h("div", "", h("h2", "", title), content), close));
  element.showModal();
  return element;
}

/**
 * A button that rests while its action runs, and shows its failure.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} kind
 */
export function button(label, action, kind = "") {
  const element = h("button", { type: "button", class: kind }, label);
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      dialog(`${label} failed`, problem(error));
    }
    element.ariaBusy = null;
  });
  return element;
}

/** @type {(...args: Parameters<typeof button>) => Child} A button that a read-only key does not get. */
export const writer = (...args) => mayWrite() && button(...args);

/** @param {Field} f */
function control({ name, kind = "text", value = "", options, optional }) {
  const attributes = { name, required: !optional, autocomplete: "off", spellcheck: "false" };
  if (options) return h("select", attributes, options.map(([v, label]) => h("option", { value: v, selected: v === value }, label ?? v)));
  if (kind === "area") return Object.assign(h("textarea", { ...attributes, rows: Math.min(value.split("\n").length + 2, 16) }), { value });
  return h("input", { ...attributes, type: kind === "files" ? "file" : kind, multiple: kind === "files", value });
}

/**
 * A form keeps what was typed if its submission fails.
 * @param {Field[]} fields
 * @param {string} label
 * @param {(values: Record<string, string>, data: FormData) => Promise<unknown>} submit
 * @param {string} kind of its button
 */
export function form(fields, label, submit, kind = "primary") {
  const [failure, send] = [h("div"), h("button", kind, label)];
  const rows = fields.map((f) => h("label", "", f.label, control(f), f.hint && h("small", "", f.hint)));
  const element = h("form", "form", rows, failure, send);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    const data = new FormData(element);
    send.disabled = true;
    try {
      await submit(Object.fromEntries([...data].map(([name, value]) => [name, String(value)])), data);
      element.closest("dialog")?.close();
    } catch (error) {
      fill(failure, problem(error));
    }
    send.disabled = false;
  });
  return element;
}

/**
 * A button that opens a form.
 * @param {string} label
 * @param {Field[] | (() => Promise<Field[]>)} fields
 * @param {Parameters<typeof form>[2]} submit
 */
export const opener = (label, fields, submit, kind = "primary") =>
  writer(label, async () => dialog(label, form(Array.isArray(fields) ? fields : await fields(), "Save", submit)), kind);

/**
 * A button for what cannot be undone. It asks first, and then goes to a page or draws this one again.
 * @param {string} label
 * @param {string} warning
 * @param {() => Promise<unknown>} action
 * @param {string} [next]
 */
export function drastic(label, warning, action, next) {
  const confirmed = () => action().then(() => (next ? go(next) : refresh()));
  return writer(label, () => dialog(`${label}?`, h("p", "", warning), form([], label, confirmed, "danger")), "quiet");
}

/**
 * @param {Column[]} columns
 * @param {Wire[]} rows
 */
export function table(columns, rows) {
  const head = h("tr", "", columns.map(([name]) => h("th", { scope: "col" }, name)));
  const body = rows.map((row) => h("tr", "", columns.map(([, cell]) => h("td", "", cell(row)))));
  return h("div", "table", h("table", "", h("thead", "", head), h("tbody", "", body)));
}

/**
 * A table of a list, which loads further pages on request.
 * @param {string} path
 * @param {Column[]} columns
 * @param {Child} nothing what to say if it is empty
 */
export async function listing(path, columns, nothing) {
  const element = h("div");
  /** @type {Wire[]} */
  const rows = [];
  const load = async (page = "") => {
    const found = await get(paged(path, page));
    rows.push(...found.data);
    fill(element, rows.length ? table(columns, rows) : empty(nothing), found.next_page && button("Show more", () => load(found.next_page)));
  };
  await load();
  return element;
}

/** @param {string} text */
export function copyable(text) {
  const shown = pre(text);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(shown); // for where a page has no clipboard
    await navigator.clipboard?.writeText(text).then(() => fill(copy, "Copied"));
  });
  return h("div", "copyable", shown, copy);
}

/**
 * Shows a secret until it is closed, whichever page is drawn behind it.
 * @param {string} title
 * @param {string} secret
 */
export const showOnce = (title, secret) => dialog(title, h("p", "", "Copy it now. It is not shown again."), copyable(secret)).classList.add("lasting");

/**
 * @param {string} text
 * @returns {Wire}
 */
export function parseObject(text) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (cause) {
    throw new Error(`The JSON cannot be read: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}
