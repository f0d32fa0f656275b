import { h } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { action, useChanging, useReply } from "./state.js";
import { STANDINGS, count, quiet, revealed, when } from "./words.js";

/** @import {Schedule} from "./protocol.js" */

/** @param {Schedule} schedule */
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

/** @param {Schedule} schedule */
function card(schedule) {
  const name = schedule.name || schedule.preview;
  const button = (/** @type {string} */ label, /** @type {"run" | "pause" | "resume" | "remove"} */ verb) => {
    const isMeant = () => verb !== "remove" || confirm(`Remove “${name}” for good?`);
    return action(label, async () => isMeant() && link.act(`schedule/${verb}`, { scheduleId: schedule.id }));
  };
  const next = schedule.paused
    ? `paused, since ${schedule.paused}`
    : schedule.nextAtMs && `next at ${when(schedule.nextAtMs)}`;
  return h(
    "article",
    { key: schedule.id, class: "schedule" },
    h(
      "header",
      {},
      h("strong", { class: "grow" }, name),
      schedule.lastRun &&
        h(
          "span",
          { class: `badge ${STANDINGS[schedule.lastRun.standing][1]}` },
          `last run: ${STANDINGS[schedule.lastRun.standing][0]}`,
        ),
    ),
    quiet([times(schedule), next, count(schedule.runs, "run"), schedule.cwd].filter(Boolean).join(" · ")),
    schedule.failures > 0 && schedule.lastRun && h("p", { class: "warning" }, revealed(schedule.lastRun.why)),
    h(
      "div",
      { class: "buttons" },
      button("Run now", "run"),
      schedule.paused ? button("Resume", "resume") : button("Pause", "pause"),
      button("Remove", "remove"),
      schedule.lastThreadId && h("a", { href: `#${schedule.lastThreadId}` }, "The latest run"),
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
