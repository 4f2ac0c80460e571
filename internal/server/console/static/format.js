import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const count = (n) => compact.format(n);

/** @param {number} n */
export const bytes = (n) => (n < 1e3 ? `${n} B` : n < 1e6 ? `${(n / 1e3).toFixed(1)} kB` : `${(n / 1e6).toFixed(1)} MB`);

/** @param {number} amount in dollars */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;

/** @param {Wire} session whose cost is in cents, if its model has a price */
export const cost = ({ usage }) => (usage.list_cost ? dollars(usage.list_cost.amount / 100) : "–");

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1e3) return `${Math.round(ms)} ms`;
  if (ms < 6e4) return `${(ms / 1e3).toFixed(1)} s`;
  return ms < 36e5 ? `${(ms / 6e4).toFixed(1)} min` : `${(ms / 36e5).toFixed(1)} h`;
}

const dates = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
const datesWithYears = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export function when(time) {
  const date = new Date(time);
  return h("time", { datetime: time, title: time }, (date.getFullYear() === new Date().getFullYear() ? dates : datesWithYears).format(date));
}

/** @param {string} status */
export const badge = (status) => h("span", { class: "badge", "data-status": status }, status);

/** @param {string} name of a type, such as span.model_request_end */
export const words = (name) => name.replace(/^\w+\./, "").replaceAll("_", " ");
