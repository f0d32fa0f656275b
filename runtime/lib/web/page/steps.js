// What a person can do about a job. The daemon names the steps, and these carry them out.

import { Composer, say } from "./composer.js";
import { h, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { action, announce, complain, freshKey } from "./state.js";
import { count, dollars, revealed, title } from "./words.js";

/** @import {MergeEnd, NextStep, Thread} from "./protocol.js" */

/** @param {Thread} job @param {{target?: "commit", resolve?: boolean}} options */
async function merge(job, options) {
  const idempotencyKey = freshKey();
  await link.act("merge/start", { threadIds: [job.id], idempotencyKey, ...options });
  /** @type {MergeEnd | null | undefined} */
  let end;
  while (!end) ({ end } = await link.call("merge/wait", { threadId: job.id, idempotencyKey }));
  // Other jobs may no longer fit the files.
  overview.refreshBoard();
  switch (end.type) {
    case "merged": {
      const done = end.commit
        ? `Committed as ${end.commit.slice(0, 12)}`
        : `Merged into ${count(end.files.length, "file")}`;
      return announce([`${done}: ${title(job).slice(0, 60)}`, ...end.notes].join("\n"));
    }
    case "conflict":
      throw new Error(`Not merged. These have conflicts: ${end.files.join(", ")}`);
    case "checkFailed":
      throw new Error(`Not merged. ${end.command} fails with your files:\n${end.output}`);
    case "hookRefused":
      throw new Error(`Not merged. A hook refused the commit:\n${end.output}`);
    case "refused":
      throw new Error(`Not merged: ${end.why}`);
  }
}

/** @param {Thread} job */
async function discard(job) {
  await link.act("thread/discard", { threadId: job.id });
  announce("Discarded. For a week, Restore brings its work back.");
}

/** @param {{job: Thread}} props */
function RaiseLimit({ job }) {
  const onSubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const maxCost = Number(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("limit"));
    link.act("turn/retry", { threadId: job.id, maxCost }).catch(complain);
  };
  const input = h("input", {
    name: "limit",
    type: "number",
    min: job.maxCost ?? 0,
    step: "any",
    required: true,
    "aria-label": "New limit in dollars",
    placeholder: job.maxCost ? `Above ${dollars(job.maxCost)}` : "Dollars",
  });
  return h("form", { class: "line", onSubmit }, input, h("button", {}, "Raise the limit"));
}

/** In a thread's own view a reply has its box already. @param {{job: Thread, hasComposer?: boolean}} props */
export function Steps({ job, hasComposer }) {
  const [isReplying, setReplying] = useState(false);
  const threadId = job.id;
  /** @type {Record<NextStep, () => import("preact").ComponentChild>} */
  const controls = {
    answer: () => null,
    reply: () => !hasComposer && action("Reply", async () => setReplying(!isReplying)),
    retry: () => action("Retry now", () => link.act("turn/retry", { threadId })),
    raiseLimit: () => h(RaiseLimit, { job }),
    commit: () => action("Commit", () => merge(job, { target: "commit" })),
    merge: () => action("Merge", () => merge(job, {})),
    resolve: () => action("Resolve and merge", () => merge(job, { resolve: true })),
    discard: () => action("Discard", () => discard(job)),
    restore: () => action("Restore", () => link.act("thread/restore", { threadId })),
    archive: () => action("Archive", () => link.act("thread/archive", { threadId })),
  };
  const send = (/** @type {string} */ text, /** @type {string} */ key) =>
    say(threadId, text, key).then(() => setReplying(false));
  if (!job.nextSteps.length) return null;
  return h(
    "div",
    { class: "steps" },
    h(
      "div",
      { class: "buttons" },
      job.nextSteps.map((step) => controls[step]()),
    ),
    isReplying &&
      h(Composer, {
        name: threadId,
        label: "Send",
        placeholder: `To: ${revealed(title(job).slice(0, 60))}`,
        send,
      }),
  );
}
