import { h, pre } from "./dom.js";

/** Past so many pairs of lines, what differs is shown as replaced whole. */
const MAX_PAIRS = 1_000_000;

/** Past so many lines, a diff has no colours. */
const MAX_NODES = 2000;

/**
 * Returns the lines of two texts, each after "-", "+" or " ".
 * @param {string} before
 * @param {string} after
 */
export function compare(before, after) {
  const [a, b] = [before, after].map((text) => (text ? text.split("\n") : []));
  let start = 0;
  while (start < a.length && a[start] === b[start]) start++;
  const width = b.length - start + 1;
  const small = (a.length - start) * width <= MAX_PAIRS;
  // The length of the longest sequence that the two have in common from each pair of lines on.
  const common = new Uint16Array(small ? (a.length - start + 1) * width : 0);
  const at = (/** @type {number} */ i, /** @type {number} */ j) => (i - start) * width + j - start;
  for (let i = a.length - 1; small && i >= start; i--) {
    for (let j = b.length - 1; j >= start; j--) {
      common[at(i, j)] = a[i] === b[j] ? common[at(i + 1, j + 1)] + 1 : Math.max(common[at(i + 1, j)], common[at(i, j + 1)]);
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      lines.push(` ${a[i++]}`);
      j++;
    } else if (j === b.length || (i < a.length && (!small || common[at(i + 1, j)] >= common[at(i, j + 1)]))) lines.push(`-${a[i++]}`);
    else lines.push(`+${b[j++]}`);
  }
  return lines;
}

/**
 * Shows what differs between two texts, with some lines around each change.
 * @param {string} before
 * @param {string} after
 */
export function diff(before, after, context = 3) {
  const lines = compare(before, after);
  if (lines.length > MAX_NODES) return pre(lines.join("\n"));
  const near = (/** @type {number} */ i) => context === Infinity || lines.slice(Math.max(i - context, 0), i + context + 1).some((line) => line[0] !== " ");
  const shown = lines.map((line, i) =>
    near(i) ? h(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", "", `${line}\n`) : (i === 0 || near(i - 1)) && h("span", "", " ⋯\n"),
  );
  return h("pre", { class: "diff", tabindex: 0 }, shown);
}
