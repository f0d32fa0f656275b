// All jobs: by how soon they want a person, and then by project.

import { Cards } from "./approvals.js";
import { h } from "./libraries.js";
import { overview } from "./overview.js";
import { useChanging } from "./state.js";
import { Steps } from "./steps.js";
import { doing, dollars, folder, isUnderWay, quiet, revealed, state, title, when } from "./words.js";

/** @import {Attention, Thread} from "./protocol.js" */

/** @type {[Attention, string][]} */
const GROUPS = [
  ["needsPerson", "Needs you"],
  ["ready", "Ready to merge"],
  ["underWay", "Under way"],
  ["settled", "The latest of the rest"],
];

/** @param {Thread} job */
function row(job) {
  const facts = [when(job.updatedAt * 1000), job.costUsd && dollars(job.costUsd), job.runOf && "by schedule"];
  const why = isUnderWay(job) ? doing(job.activity) : job.job.why;
  return h(
    "li",
    { class: "job", key: job.id },
    h("div", { class: "line" }, state(job), h("a", { class: "grow", href: `#${job.id}` }, title(job))),
    h("p", { class: "quiet reason" }, revealed([...facts, why].filter(Boolean).join(" · "))),
    job.pendingApprovals.length > 0
      ? h(Cards, { approvals: job.pendingApprovals, current: job.id })
      : h(Steps, { job }),
  );
}

/** @param {string} heading @param {Thread[]} jobs */
function group(heading, jobs) {
  const projects = [...new Set(jobs.map(folder))].sort();
  const ofProject = (/** @type {string} */ project) =>
    h(
      "div",
      { key: project },
      h("h4", { title: project }, project.split("/").at(-1)),
      h("ul", {}, jobs.filter((job) => folder(job) === project).map(row)),
    );
  return h(
    "section",
    { class: "part board", key: heading, "aria-label": heading },
    h("h3", {}, `${heading}: ${jobs.length}`),
    projects.map(ofProject),
  );
}

export function Board() {
  const jobs = useChanging(overview).board();
  if (!jobs) return quiet("…");
  if (!jobs.length) return quiet("There is no job yet. ", h("a", { href: "#new" }, "Start one."));
  const groups = GROUPS.map(([attention, heading]) => {
    const own = jobs.filter((job) => job.attention === attention);
    return own.length > 0 && group(heading, own);
  });
  return h("div", { class: "stack" }, groups);
}
