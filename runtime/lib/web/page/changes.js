// What a job has changed, as a whole and by turn, with undo and merge.

import { say } from "./composer.js";
import { files } from "./diff.js";
import { h, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { action, announce, useReply } from "./state.js";
import { count, isUnderWay, quiet, short, title, when } from "./words.js";

/** @import {Thread, TurnChanges} from "./protocol.js" */

/** @param {string} threadId @param {string} [turnId] none for the merge */
async function undo(threadId, turnId) {
  const { restoredFiles, uncertainFiles, copies } = await link.act("thread/undo", { threadId, turnId });
  const doubt = uncertainFiles?.length ? `\nSomeone else may have written ${uncertainFiles.join(", ")}.` : "";
  announce(
    `Put back ${count(restoredFiles.length, "file")}.${doubt}${copies ? `\nCopies are in ${copies}` : ""}`,
  );
}

/** @param {string} threadId */
async function merge(threadId) {
  const { files } = await link.act("thread/merge", { threadId });
  announce(
    files.length ? `Merged into ${count(files.length, "file")}.` : "Your files hold all of its work already.",
  );
}

/** @param {{thread: Thread, version: string}} props */
export function Changes({ thread, version }) {
  const threadId = thread.id;
  const [acts, setActs] = useState(0);
  const [chosen, setChosen] = useState("");
  const now = `${version} ${acts}`;
  const turns = useReply("thread/changes/list", { threadId }, now)?.data ?? [];
  const turn = turns.find((it) => it.turnId === chosen);
  const whole = useReply("thread/diff/read", turn ? null : { threadId, all: true }, now);
  const isMerged = useReply("thread/report", thread.worktreeOf ? { threadId } : null, now)?.isMerged;
  const button = (/** @type {string} */ label, /** @type {() => Promise<void>} */ act) =>
    action(label, () => act().finally(() => setActs((count) => count + 1)));
  const option = (/** @type {TurnChanges} */ it) => {
    const agent = it.threadId !== threadId && overview.threads.get(it.threadId);
    const words = [
      when(it.atMs),
      agent ? title(agent).slice(0, 40) : `turn ${short(it.turnId)}`,
      it.isUndone && "undone",
    ];
    return h("option", { value: it.turnId }, words.filter(Boolean).join(" · "));
  };
  const onChange = (/** @type {Event} */ event) =>
    setChosen(/** @type {HTMLSelectElement} */ (event.target).value);
  const send = async (/** @type {string} */ text, /** @type {string} */ key) => {
    await say(threadId, text, key);
    announce("Your comment is with the agent.");
  };
  const shown = turn ?? whole;
  const mayUndo = turn && !turn.isUndone && !overview.threads.get(turn.threadId)?.worktreeOf;
  const mayMerge = !turn && thread.worktreeOf && !isUnderWay(thread) && whole?.diff;
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "buttons" },
      h(
        "select",
        { "aria-label": "Changes of", value: chosen, onChange },
        h("option", { value: "" }, "The whole job"),
        turns.map(option),
      ),
      (turn ? turn.isUndone : isMerged) && h("span", { class: "badge stopped" }, turn ? "undone" : "merged"),
      mayUndo && button("Undo this turn", () => undo(turn.threadId, turn.turnId)),
      mayMerge &&
        (isMerged ? button("Undo the merge", () => undo(threadId)) : button("Merge", () => merge(threadId))),
    ),
    shown?.skipped.map((words) => h("p", { class: "warning" }, `Note: ${words}`)),
    shown && (shown.diff ? files(shown.diff, { threadId, send }) : quiet("No file is changed.")),
  );
}
