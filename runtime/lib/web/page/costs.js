// What has been spent, and when.

import { h, useMemo } from "./libraries.js";
import { overview } from "./overview.js";
import { useReply } from "./state.js";
import { count, dollars, quiet, short, title, when, stamp } from "./words.js";

/** @import {Spent, SpentBy} from "./protocol.js" */

const MONTH_MS = 30 * 24 * 3600 * 1000;
const MAX_ROWS = 10;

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

/** @param {string} id */
function threadLink(id) {
  const thread = overview.threads.get(id);
  return h("a", { href: `#${id}` }, thread ? title(thread).slice(0, 80) : short(id));
}

export function Costs() {
  const sinceMs = useMemo(() => Date.now() - MONTH_MS, []);
  const spending = useReply("usage/read", { sinceMs }, overview.roots().slice(0, 1).map(stamp).join());
  /** @param {string} heading @param {Spent[]} sums @param {(name: string) => import("preact").ComponentChild} name */
  const ranking = (heading, sums, name = (it) => it) => {
    const row = (/** @type {Spent} */ it) =>
      h(
        "li",
        { class: "line" },
        h("span", { class: "grow" }, name(it.name)),
        it.costUsd ? dollars(it.costUsd) : count(it.totalTokens, "token"),
      );
    return (
      sums.length > 0 &&
      h("section", { class: "part" }, h("h3", {}, heading), h("ul", {}, sums.slice(0, MAX_ROWS).map(row)))
    );
  };
  if (!spending) return quiet("…");
  return h(
    "div",
    { class: "stack" },
    h(Plot, { points: spending.overTime ?? [] }),
    ranking("By job", spending.byThread, threadLink),
    ranking("By project", spending.byProject),
    ranking("By model", spending.byModel),
  );
}
