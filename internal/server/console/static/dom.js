// Elements are only ever built from nodes, so no text can become markup.

/**
 * @param {Child[]} children
 * @returns {(Node | string)[]}
 */
const nodes = (children) =>
  children.flatMap((c) => (Array.isArray(c) ? nodes(c) : c instanceof Node ? c : c || c === 0 ? String(c) : []));

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const all = document.createDocumentFragment();
  for (const node of nodes(children)) all.append(node);
  element.replaceChildren(all);
  return element;
}

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes a function is a listener
 */
function dress(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes or only its classes
 * @param {...Child} children
 */
export function h(tag, attributes = "", ...children) {
  const all = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  return fill(dress(document.createElement(tag), all), children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export const svg = (tag, attributes, ...children) =>
  fill(dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);

/**
 * A link to one of the console's pages.
 * @param {string} path
 * @param {...Child} children
 */
export const link = (path, ...children) => h("a", { href: `#/${path}` }, children);

/**
 * A fold whose content is made when it is first opened.
 * @param {Child} summary
 * @param {() => Child} content
 */
export function fold(summary, content) {
  const element = h("details", "", h("summary", "", summary));
  element.addEventListener("toggle", () => element.append(h("div", "", content())), { once: true });
  return element;
}

/** @param {unknown} value shown as JSON unless it is text */
export const pre = (value) => h("pre", { tabindex: 0 }, typeof value === "string" ? value : JSON.stringify(value, null, 2));
