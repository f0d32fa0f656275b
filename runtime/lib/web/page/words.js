// Values as people read them.

import { h } from "./libraries.js";

/** @import {Activity, Standing, Thread} from "./protocol.js" */

/** @param {string} id */
export const short = (id) => id.slice(-8);

/** Writes out what could reorder a line or hide in it. @param {string} text */
export const revealed = (text) =>
  text.replace(/[^\P{Cc}\n\t]|[^\P{Cf}\u200c\u200d]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;

/** @param {number} ms since the Unix epoch */
export function when(ms) {
  const at = new Date(ms);
  const isToday = at.toDateString() === new Date().toDateString();
  return at.toLocaleString([], { dateStyle: isToday ? undefined : "short", timeStyle: "short" });
}

/** @param {Thread} thread */
export const title = (thread) => thread.name || thread.preview || "A new thread";

/** @param {Thread} thread */
export const folder = (thread) => thread.worktreeOf ?? thread.cwd;

/** @param {Thread} thread */
export const isUnderWay = ({ activity }) =>
  ["needsPerson", "retrying", "working", "queued", "waiting"].includes(activity.state);

/** What there is to say beside the state. @param {Activity | undefined} activity */
export const doing = (activity) =>
  activity?.untilMs
    ? `${activity.detail}, until ${new Date(activity.untilMs).toLocaleTimeString()}`
    : (activity?.detail ?? "");

/** The word for each standing, and its tone. @type {Record<Standing, [string, string]>} */
export const STANDINGS = {
  notStarted: ["not started", "stopped"],
  underWay: ["under way", "working"],
  needsPerson: ["needs you", "needsPerson"],
  failed: ["failed", "failed"],
  blocked: ["blocked", "blocked"],
  outOfMoney: ["out of money", "refused"],
  stopped: ["stopped", "stopped"],
  unproven: ["unproven", "declined"],
  unchanged: ["unchanged", "done"],
  done: ["done", "done"],
  ready: ["ready", "succeeded"],
  inConflict: ["in conflict", "declined"],
  merged: ["merged", "waiting"],
  discarded: ["discarded", "stopped"],
};

/** While it is under way, what it is doing says more. @param {Thread} thread */
export function state({ activity, job }) {
  if (job.standing === "underWay")
    return h("span", { class: `badge ${activity.state}`, title: doing(activity) }, activity.state);
  const [word, tone] = STANDINGS[job.standing];
  const isOtherLimit = job.spentLimit && job.spentLimit !== "dollars";
  return h("span", { class: `badge ${tone}`, title: job.why }, isOtherLimit ? "out of budget" : word);
}

/** @param {...import("preact").ComponentChildren} words */
export const quiet = (...words) => h("p", { class: "quiet" }, ...words);

/** It differs after each turn and each model call. `updatedAt` alone would not, for two turns in one second.
 * @param {Thread} thread */
export const stamp = (thread) =>
  `${thread.updatedAt} ${thread.activity.state} ${thread.job.standing} ${thread.totalTokens}`;
