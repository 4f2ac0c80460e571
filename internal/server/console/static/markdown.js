// The part of Markdown that models write. It makes nodes and loads nothing: HTML
// stays text, and an image becomes a link. The text is hostile, so every
// pattern is bounded and so is the output.
import { h as element, pre } from "./dom.js";

const MAX_LENGTH = 200_000;
const MAX_DEPTH = 8;
const MAX_ELEMENTS = 2000;
const MAX_COLUMNS = 30;

/** How many more elements the present text may have. */
let budget = 0;

/** @type {typeof element} */
function h(tag, attributes, ...children) {
  if (--budget < 0) throw new RangeError("too many elements");
  return element(tag, attributes, ...children);
}

// A mark counts only at the edges of words, so that 2*3, *.py and snake_case stay as they are.
const INLINE = new RegExp(
  [
    /\\([!-/:-@[-`{-~])/,
    /`([^`\n]{1,500})`/,
    /(?<![\w*/])\*\*([^\s*/][^\n]{0,500}?)(?<=\S)\*\*(?![\w*/])/,
    /(?<![\w*/])(?:\*([^\s*./][^*\n]{0,500})(?<=[^\s/])\*|_([^\s_][^_\n]{0,500})(?<=\S)_)(?![\w*/])/,
    /!?\[([^[\]\n]{0,300})\]\(([^\s()]{1,2000})\)/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);
const ITEM = /^( {0,12})([-*+]|\d{1,9}[.)]) /;
const FENCE = /^ {0,3}(`{3,20}|~{3,20})/;

/**
 * @param {string} text
 * @returns {Child[]}
 */
function inline(text) {
  /** @type {Child[]} */
  const out = [];
  let done = 0;
  for (const { 0: all, 1: escaped, 2: code, 3: strong, 4: starred, 5: underscored, 6: label, 7: href, index } of text.matchAll(INLINE)) {
    out.push(text.slice(done, index));
    done = index + all.length;
    if (escaped) out.push("*_`[]|#".includes(escaped) ? escaped : all);
    else if (code) out.push(h("code", "", code));
    else if (strong) out.push(h("strong", "", inline(strong)));
    else if (starred ?? underscored) out.push(h("em", "", starred ?? underscored));
    else if (/^https?:\/\//i.test(href)) out.push(h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label || href));
    else out.push(all);
  }
  return [...out, text.slice(done)];
}

/** @param {string} line */
function cells(line) {
  const all = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  if (all.length > MAX_COLUMNS) throw new RangeError("too many columns");
  return all.map((cell) => inline(cell.trim()));
}

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {Child[]}
 */
function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return [h("p", "", lines.join("\n"))];
  /** @type {Child[]} */
  const out = [];
  let i = 0;
  const take = (/** @type {(line: string) => unknown} */ belongs) => {
    const from = i++;
    while (i < lines.length && belongs(lines[i])) i++;
    return lines.slice(from, i);
  };
  while (i < lines.length) {
    const line = lines[i];
    const [fence, item, title] = [FENCE.exec(line), ITEM.exec(line), /^(#{1,6}) /.exec(line)];
    if (!line.trim()) {
      i++;
    } else if (fence) {
      const code = take((next) => !next.trimStart().startsWith(fence[1]) || /[^\s`~]/.test(next)).slice(1);
      out.push(line.length > fence[0].length && h("small", "", line.slice(fence[0].length)), h("pre", { tabindex: 0 }, code.join("\n")));
      i++;
    } else if (title) {
      out.push(h(title[1].length < 3 ? "h3" : "h4", "", inline(lines[i++].slice(title[0].length))));
    } else if (/^[-*_]{3,80}$/.test(line)) {
      out.push(h("hr"));
      i++;
    } else if (line.startsWith(">")) {
      out.push(h("blockquote", "", blocks(take((next) => next.startsWith(">")).map((quoted) => quoted.replace(/^> ?/, "")), depth + 1)));
    } else if (item) {
      const items = [];
      for (let next; (next = ITEM.exec(lines[i] ?? "")); ) {
        const [width, inner] = [next[0].length, `${next[1]} `];
        const own = take((more) => more.startsWith(inner) || !more.trim());
        items.push(h("li", "", blocks(own.map((text, n) => text.slice(n ? Math.min(width, text.search(/\S|$/)) : width)), depth + 1)));
      }
      out.push(/\d/.test(item[2]) ? h("ol", { start: parseInt(item[2]) }, items) : h("ul", "", items));
    } else if (line.startsWith("|") && /^\|[-:| ]{3,2000}$/.test(lines[i + 1] ?? "")) {
      const rows = take((next) => next.startsWith("|")).toSpliced(1, 1);
      out.push(h("div", "table", h("table", "", rows.map((row, n) => h("tr", "", cells(row).map((cell) => h(n ? "td" : "th", "", cell)))))));
    } else {
      out.push(h("p", "", inline(take((next) => next.trim() && !FENCE.test(next) && !ITEM.test(next) && !/^[#>|]/.test(next)).join("\n"))));
    }
  }
  return out;
}

/** @param {string} text shown plain if it is too much */
export function markdown(text) {
  budget = text.length > MAX_LENGTH ? 0 : MAX_ELEMENTS;
  try {
    return h("div", "markdown", budget > 0 && blocks(text.split(/\r?\n/), 0));
  } catch (error) {
    if (error instanceof RangeError) return pre(text);
    throw error;
  }
}

/** @param {string} text */
export const plain = (text) => element("div", "markdown", element("p", "", text));
