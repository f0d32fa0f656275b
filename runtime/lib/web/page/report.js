// The account of a job, from its receipts.

import { Plot } from "./costs.js";
import { h } from "./libraries.js";
import { Markdown } from "./markdown.js";
import { badge, table } from "./receipt.js";
import { useReply } from "./state.js";
import { count, dollars, quiet, revealed } from "./words.js";

/** @import {JobOutcome, Sample} from "./protocol.js" */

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
    first.map((it) => h("p", {}, badge(it.outcome), " ", h("code", {}, revealed(it.summary)))),
  );

/** @param {{threadId: string, version: string}} props */
export function Report({ threadId, version }) {
  const report = useReply("thread/report", { threadId }, version);
  const sinceMs = (report?.thread.createdAt ?? 0) * 1000;
  const spending = useReply("usage/read", report ? { threadId, sinceMs } : null, version);
  if (!report) return quiet("…");
  const { lastCheck, files, tokens } = report;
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
      Calls: report.calls,
      "Sub-agents": report.agents || null,
      Restarts: report.restarts || null,
    }),
    lastCheck &&
      part(
        `The check, run ${count(report.checksRun, "time")}`,
        h("p", {}, badge(lastCheck.receipt.outcome), " ", h("code", {}, revealed(lastCheck.receipt.summary))),
        h("pre", { class: "output" }, revealed(lastCheck.lastLines.join("\n"))),
      ),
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
