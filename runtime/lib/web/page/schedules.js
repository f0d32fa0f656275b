import { h } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { complain, useChanging, useReply } from "./state.js";
import { count, quiet, when } from "./words.js";

/** @import {Schedule} from "./protocol.js" */

/** @param {Schedule} it */
function times({ everySeconds, cron, timeZone }) {
  if (cron) return `${cron} (${timeZone})`;
  if (!everySeconds) return "once";
  const units = /** @type {const} */ ([
    [86400, "day"],
    [3600, "hour"],
    [60, "minute"],
    [1, "second"],
  ]);
  const [seconds, unit] = units.find(([seconds]) => everySeconds % seconds === 0) ?? units[3];
  return `every ${count(everySeconds / seconds, unit)}`;
}

/** @param {Schedule} it */
function card(it) {
  const name = it.name || it.preview;
  const button = (/** @type {string} */ label, /** @type {"run" | "pause" | "resume" | "remove"} */ verb) => {
    const isMeant = () => verb !== "remove" || confirm(`Remove “${name}” for good?`);
    const onClick = () => isMeant() && link.act(`schedule/${verb}`, { scheduleId: it.id }).catch(complain);
    return h("button", { onClick }, label);
  };
  const next = it.paused ? `paused, since ${it.paused}` : it.nextAtMs && `next at ${when(it.nextAtMs)}`;
  return h(
    "article",
    { key: it.id, class: "schedule" },
    h(
      "header",
      {},
      h("strong", { class: "grow" }, name),
      it.isRunning && h("span", { class: "badge working" }, "running"),
    ),
    quiet([times(it), next, count(it.runs, "run"), it.cwd].filter(Boolean).join(" · ")),
    h(
      "div",
      { class: "buttons" },
      button("Run now", "run"),
      it.paused ? button("Resume", "resume") : button("Pause", "pause"),
      button("Remove", "remove"),
      it.lastThreadId && h("a", { href: `#${it.lastThreadId}` }, "The latest run"),
    ),
  );
}

export function Schedules() {
  const all = useReply("schedule/list", {}, useChanging(overview).version)?.data;
  return h(
    "div",
    { class: "stack" },
    all?.map(card),
    all?.length === 0 && quiet("There are none. ", h("code", {}, "selvedge schedule add"), " adds one."),
  );
}
