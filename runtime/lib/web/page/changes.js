// What a job has changed, as a whole and by turn, with undo and merge.

import { say } from "./composer.js";
import { files } from "./diff.js";
import { h, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { action, announce, useReply } from "./state.js";
import { count, isUnderWay, quiet, short, when } from "./words.js";

/** @import {Thread, TurnChanges} from "./protocol.js" */

/** @param {string} threadId @param {string} [turnId] none for the merge */
async function undo(threadId, turnId) {
  const { restoredFiles, uncertainFiles, copies } = await link.act("thread/undo", { threadId, turnId });
  const doubt = uncertainFiles?.length ? `\nSomeone else may have written ${uncertainFiles.join(", ")}.` : "";
  announce(
    `Put back ${count(restoredFiles.length, "file")}.${doubt}${copies ? `\nCopies are in ${copies}` : ""}`,
  );
}

/** @param {TurnChanges} turn @param {string} threadId the one that is shown */
function nameOf(turn, threadId) {
  const agent = turn.threadId !== threadId && overview.threads.get(turn.threadId);
  const prompt = `“${turn.prompt.replace(/\s+/g, " ").slice(0, 60)}”`;
  return agent ? `the sub-agent ${short(agent.id)}, on ${prompt}` : `the turn ${prompt}`;
}

/** @param {{thread: Thread, version: string}} props */
export function Changes({ thread, version }) {
  const threadId = thread.id;
  const [acts, setActs] = useState(0);
  const [chosen, setChosen] = useState("");
  const now = `${version} ${acts}`;
  const turns = useReply("thread/changes/list", { threadId }, now)?.data ?? [];
  const turn = turns.find((listed) => listed.turnId === chosen);
  const whole = useReply("thread/diff/read", turn ? null : { threadId, all: true }, now);
  const isMerged = useReply("thread/report", thread.worktreeOf ? { threadId } : null, now)?.isMerged;
  const button = (/** @type {string} */ label, /** @type {() => Promise<void>} */ act) =>
    action(label, () => act().finally(() => setActs((count) => count + 1)));
  const option = (/** @type {TurnChanges} */ listed) => {
    const words = [
      listed.isRunning ? "running" : when(listed.atMs),
      nameOf(listed, threadId),
      listed.isUndone && "undone",
    ];
    return h("option", { value: listed.turnId }, words.filter(Boolean).join(" · "));
  };
  const onChange = (/** @type {Event} */ event) =>
    setChosen(/** @type {HTMLSelectElement} */ (event.target).value);
  const send = async (/** @type {string} */ text, /** @type {string} */ key) => {
    await say(threadId, text, key);
    announce("Your comment is with the agent.");
  };
  const shown = turn ?? whole;
  const mayUndo =
    turn && !turn.isUndone && !turn.isRunning && !overview.threads.get(turn.threadId)?.worktreeOf;
  const mayUndoMerge = !turn && isMerged && !isUnderWay(thread);
  const source = turn ? `, as changed by ${nameOf(turn, threadId)}` : "";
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
      mayUndoMerge && button("Undo the merge", () => undo(threadId)),
    ),
    shown?.skipped.map((words) => h("p", { class: "warning" }, `Note: ${words}`)),
    // The key closes a comment that was opened on another turn's lines.
    h(
      "div",
      { key: chosen, class: "stack" },
      shown && (shown.diff ? files(shown.diff, { threadId, source, send }) : quiet("No file is changed.")),
    ),
  );
}
