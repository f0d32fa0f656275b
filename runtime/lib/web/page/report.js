// The account of a job, from its receipts.

import { Plot } from "./costs.js";
import { h } from "./libraries.js";
import { Markdown } from "./markdown.js";
import { Output } from "./output.js";
import { badge, table } from "./receipt.js";
import { useReply } from "./state.js";
import { count, dollars, quiet, revealed } from "./words.js";

/** @import {Check, JobOutcome, Report as JobReport, Sample} from "./protocol.js" */

/** The heading, and its tone. @type {Record<JobOutcome, [string, string]>} */
const OUTCOMES = {
  notStarted: ["Not started", "stopped"],
  underWay: ["Under way", "working"],
  done: ["Done", "succeeded"],
  failed: ["Failed", "failed"],
  budgetSpent: ["Its limit is spent", "failed"],
  blocked: ["Blocked", "blocked"],
  stopped: ["Stopped", "stopped"],
  unproven: ["Unproven", "blocked"],
};

/** @param {string} heading @param {...import("preact").ComponentChildren} body */
const part = (heading, ...body) => h("section", { class: "part" }, h("h3", {}, heading), ...body);

/** @param {string} heading @param {Sample} sample */
const calls = (heading, { count, first }) =>
  count > 0 &&
  part(
    `${heading}: ${count}`,
    first.map((receipt) => h("p", {}, badge(receipt.outcome), " ", h("code", {}, revealed(receipt.summary)))),
  );

/** A failed run is open. @param {string} heading @param {Check | null | undefined} run @param {boolean} [isPast] */
function check(heading, run, isPast) {
  if (!run) return null;
  const { outcome, summary, threadId } = run.receipt;
  return h(
    "details",
    { class: "check", open: outcome !== "succeeded" && !isPast },
    h("summary", {}, `${heading} `, badge(outcome), " ", h("code", {}, revealed(summary))),
    h(Output, { text: run.output, threadId, wholeId: run.outputId }),
  );
}

/** What the verdict rests on. @param {JobReport} report */
function evidence(report) {
  const { changedCheckFiles, changedDependencies } = report;
  const warning = (/** @type {string} */ words) => h("p", { class: "warning" }, revealed(words));
  if (!report.checkBefore && !report.lastCheck) return null;
  return part(
    `The check, run ${count(report.checksRun, "time")} on the work`,
    check("Before the work", report.checkBefore, true),
    check("On the work", report.lastCheck),
    changedCheckFiles.length > 0 && warning(`The work changes the check: ${changedCheckFiles.join(", ")}`),
    check("Without those changes", report.originalCheck),
    check("The hidden check", report.hiddenCheck),
    changedDependencies.length > 0 &&
      warning(`Its pass may rest on changes to ${changedDependencies.join(", ")}, which no merge brings.`),
  );
}

/** @param {{threadId: string, version: string}} props */
export function Report({ threadId, version }) {
  const report = useReply("thread/report", { threadId }, version);
  const sinceMs = (report?.thread.createdAt ?? 0) * 1000;
  const spending = useReply("usage/read", report ? { threadId, sinceMs } : null, version);
  if (!report) return quiet("…");
  const { files, tokens } = report;
  const [heading, tone] = OUTCOMES[report.outcome];
  const file = (/** @type {typeof files[0]} */ it) =>
    h(
      "li",
      {},
      h("code", {}, revealed(it.path)),
      h("span", { class: "tally added" }, `+${it.added}`),
      h("span", { class: "tally removed" }, `-${it.removed}`),
    );
  return h(
    "div",
    { class: "stack" },
    h("div", { class: `verdict ${tone}` }, h("h3", {}, heading), h("p", {}, revealed(report.why))),
    table({
      Cost: tokens.costUsd ? dollars(tokens.costUsd) : null,
      Tokens: tokens.totalTokens.toLocaleString(),
      Time:
        report.turnsMs < 120_000
          ? `${Math.round(report.turnsMs / 1000)} s`
          : `${Math.round(report.turnsMs / 60_000)} min`,
      "Tool calls": report.calls,
      "Sub-agents": report.agents || null,
      Restarts: report.restarts || null,
    }),
    evidence(report),
    files.length > 0 &&
      part(
        `${count(files.length, "file")} changed`,
        h("ul", {}, files.map(file)),
        h("a", { href: `#${threadId}/changes` }, report.isMerged === false ? "Review and merge" : "Review"),
      ),
    report.skipped.map((words) => h("p", { class: "warning" }, words)),
    calls("May or may not have taken effect", report.unknown),
    calls("Refused", report.refused),
    report.answer && part("The model's own words", h(Markdown, { text: report.answer })),
    spending?.overTime &&
      part("Cost over time", h(Plot, { points: spending.overTime, limit: report.thread.maxCost })),
  );
}
