// What has been spent, and when.

import { h, useState } from "./libraries.js";
import { overview } from "./overview.js";
import { useChanging, useReply } from "./state.js";
import { count, dollars, quiet, short, when } from "./words.js";

/** @import {Spent, SpentBy} from "./protocol.js" */

/** @type {[number, string][]} */
const PERIODS = [
  [1, "Today"],
  [7, "The last 7 days"],
  [30, "The last 30 days"],
  [365, "The last year"],
];
const MAX_ROWS = 31;

/** In dollars, or in tokens where no price is known. @param {{points: SpentBy[], limit?: number | null}} props */
export function Plot({ points, limit }) {
  const [first, last] = [points[0], points.at(-1)];
  if (!last) return quiet("No model has been called.");
  const value = (/** @type {SpentBy} */ point) => (last.costUsd ? point.costUsd : point.totalTokens);
  const words = (/** @type {number} */ amount) => (last.costUsd ? dollars(amount) : count(amount, "token"));
  const ceiling = last.costUsd && limit && limit < 4 * last.costUsd ? limit : 0;
  const top = Math.max(value(last), ceiling) || 1;
  const x = (/** @type {SpentBy} */ point) =>
    2 + (96 * (point.atMs - first.atMs)) / (last.atMs - first.atMs || 1);
  const y = (/** @type {number} */ amount) => 100 - (96 * amount) / top;
  const line = `M0,100 ${points.map((point) => `H${x(point)} V${y(value(point))}`).join(" ")} H100`;
  const label = `${words(value(last))} between ${when(first.atMs)} and ${when(last.atMs)}`;
  return h(
    "figure",
    { class: "plot" },
    quiet(ceiling ? `${words(value(last))} of the limit of ${words(ceiling)}` : words(top)),
    h(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      h("path", { class: "area", d: `${line} V100 Z` }),
      h("path", { class: "curve", d: line }),
      ceiling > 0 && h("path", { class: "limit", d: `M0,${y(ceiling)} H100` }),
    ),
    h("figcaption", { class: "line quiet" }, h("span", { class: "grow" }, when(first.atMs)), when(last.atMs)),
  );
}

/** @param {Spent} job */
const jobLink = ({ name, title }) =>
  typeof title === "string"
    ? h("a", { href: `#${name}` }, title.slice(0, 80))
    : `A deleted job, ${short(name)}`;

/** @param {string} heading @param {Spent[]} sums @param {(sum: Spent) => import("preact").ComponentChild} name */
function ranking(heading, sums, name = (sum) => sum.name) {
  const row = (/** @type {Spent} */ sum) =>
    h(
      "li",
      { class: "line" },
      h("span", { class: "grow" }, name(sum)),
      sum.costUsd ? dollars(sum.costUsd) : count(sum.totalTokens, "token"),
    );
  if (!sums.length) return null;
  return h(
    "section",
    { class: "part" },
    h("h3", {}, heading),
    h("ul", {}, sums.slice(0, MAX_ROWS).map(row)),
    sums.length > MAX_ROWS && quiet(`And ${sums.length - MAX_ROWS} more, which selvedge usage --json has.`),
  );
}

/** The midnight with which a period of so many days begins. @param {number} days */
function startOf(days) {
  const today = new Date();
  return new Date(today.getFullYear(), today.getMonth(), today.getDate() - days + 1).getTime();
}

export function Costs() {
  const [days, setDays] = useState(30);
  const tokens = [...useChanging(overview).threads.values()].reduce(
    (sum, thread) => sum + thread.totalTokens,
    0,
  );
  const spending = useReply("usage/read", { sinceMs: startOf(days) }, tokens);
  const onChange = (/** @type {Event} */ event) =>
    setDays(Number(/** @type {HTMLSelectElement} */ (event.target).value));
  const periods = PERIODS.map(([value, label]) => h("option", { value }, label));
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "buttons" }, h("select", { "aria-label": "Period", value: days, onChange }, periods)),
    spending
      ? [
          h(Plot, { points: spending.overTime ?? [] }),
          ranking("By job", spending.byThread, jobLink),
          ranking("By project", spending.byProject),
          ranking("By model", spending.byModel),
          ranking("By day", spending.byDay.toReversed()),
        ]
      : quiet("…"),
  );
}
