// One thread: what it is doing, its panes, and what can be done to it.

import { Cards } from "./approvals.js";
import { Changes } from "./changes.js";
import { Composer, say } from "./composer.js";
import { h, useEffect, useMemo, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { Report } from "./report.js";
import { branch } from "./sidebar.js";
import { action, complain, useChanging, useReply } from "./state.js";
import { Steps } from "./steps.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { count, doing, dollars, folder, isUnderWay, quiet, revealed, stamp, state, title } from "./words.js";

/** @import {ComponentChildren} from "preact" */
/** @import {Queued, Thread} from "./protocol.js" */

const PANES = ["Report", "Timeline", "Changes", "Agents"];

/** @param {string} heading @param {ComponentChildren} about @param {ComponentChildren} aside @param {...ComponentChildren} body */
export const frame = (heading, about, aside, ...body) =>
  h(
    "main",
    {},
    h(
      "header",
      {},
      h("a", { id: "back", class: "button", href: "#threads", "aria-label": "All threads" }, "‹"),
      h(
        "div",
        { class: "grow" },
        h("h2", { id: "title" }, heading),
        h("p", { id: "about", class: "quiet" }, about),
      ),
      aside,
    ),
    ...body,
  );

/** What is blocked is a goal, or else a workflow. @param {string} threadId */
async function goOn(threadId) {
  const { goal } = await link.act("thread/goal/get", { threadId });
  if (goal) await link.act("thread/goal/set", { threadId, status: "active" });
  else await link.act("turn/retry", { threadId });
}

/** Beside the job's own next steps. @param {Thread} thread */
function remedy({ id: threadId, activity }) {
  if (activity.state === "blocked") return action("Go on", () => goOn(threadId));
  return activity.state === "retrying" && action("Retry now", () => link.act("turn/retry", { threadId }));
}

/** What the timeline does not show: why it waits, messages that are not yet read, and commands that run on.
 * @param {{thread: Thread}} props */
function Pending({ thread }) {
  const threadId = thread.id;
  const steers = useReply("turn/steers/list", { threadId }, thread)?.data ?? [];
  const queue = useReply("thread/queue/list", { threadId }, thread)?.data ?? [];
  const terminals = useReply("thread/backgroundTerminals/list", { threadId }, thread)?.data ?? [];
  const line = (
    /** @type {string} */ kind,
    /** @type {string} */ words,
    /** @type {ComponentChildren} */ button,
  ) => h("li", { class: `line ${kind}` }, h("span", { class: "grow" }, revealed(words)), button);
  const said = (/** @type {Queued} */ { input }) =>
    input.map((part) => (part.type === "text" ? part.text : "[picture]")).join(" ");
  const why = thread.activity?.state !== "needsPerson" && doing(thread.activity);
  return h(
    "ul",
    { id: "pending" },
    why && thread.preview && line(`activity ${thread.activity?.state}`, why, remedy(thread)),
    steers.map((steer) => line("unread", `Not yet read: ${said(steer)}`, null)),
    queue.map((queued) =>
      line(
        "unread",
        `Queued: ${said(queued)}`,
        action("Drop", () => link.act("thread/queue/delete", { threadId, queuedSubmissionId: queued.id })),
      ),
    ),
    terminals.map(({ command, processId }) =>
      line(
        "terminal",
        `Still running: ${command}`,
        action("Stop", () => link.act("thread/backgroundTerminals/terminate", { threadId, processId })),
      ),
    ),
  );
}

/** @param {Thread} thread @param {Thread[]} tree @param {number} cost */
function about(thread, tree, cost) {
  const parent = tree.find((member) => member.id === thread.parentThreadId);
  const spent = cost ? dollars(cost) : count(thread.totalTokens, "token");
  const facts = [
    `${thread.modelProvider}/${thread.model}`,
    thread.maxCost ? `${spent} of ${dollars(thread.maxCost)}` : spent,
    thread.planning && "plan mode",
    folder(thread),
  ];
  return [
    parent && [h("a", { href: `#${parent.id}/timeline` }, `↑ ${title(parent).slice(0, 40)}`), " · "],
    facts.filter(Boolean).join(" · "),
  ];
}

/** @param {{threadId: string, pane?: string, sought?: import("./timeline.js").Sought}} props */
export function ThreadView({ threadId, pane, sought }) {
  const thread = useChanging(overview).threads.get(threadId);
  const transcript = useMemo(() => new Transcript(threadId), []);
  const [first, setFirst] = useState("");
  const [loadedAt, setLoadedAt] = useState(-1);
  useEffect(() => {
    const load = async () => {
      const found = await overview.find(threadId);
      await overview.find(found.sessionId);
      await link.call("thread/list", { ancestorThreadId: found.sessionId }, ({ data }) => overview.add(data));
      const { goal } = await link.call("thread/goal/get", { threadId });
      const isJob = goal || found.worktreeOf || found.maxCost;
      setFirst((known) => known || (isJob && !isUnderWay(found) ? "report" : "timeline"));
    };
    const { version } = overview;
    load()
      .catch(complain)
      .finally(() => setLoadedAt(version));
  }, [overview.version]);
  useEffect(() => transcript.follow(), []);
  if (!thread) return frame(first && loadedAt === overview.version ? "It has been deleted" : "…", "", null);

  const [shown, tree] = [pane || first, overview.tree(thread.sessionId)];
  const cost = tree.reduce((sum, it) => sum + (it.costUsd ?? 0), 0);
  const isWorking = thread.status.type === "active";
  const root = tree.find((member) => member.id === thread.sessionId);
  const version = tree.map(stamp).join();
  /** @type {Record<string, () => ComponentChildren>} */
  const panes = {
    report: () => h(Report, { threadId, version }),
    changes: () => h(Changes, { thread, version }),
    agents: () => root && h("ul", { class: "tree" }, branch(root, tree, threadId)),
  };
  const tab = (/** @type {string} */ label) => {
    const name = label.toLowerCase();
    return h("a", { href: `#${threadId}/${name}`, "aria-current": name === shown || undefined }, label);
  };
  const send = async (/** @type {string} */ text, /** @type {string} */ key) => {
    await say(threadId, text, key);
    transcript.goToEnd();
    // The reader may have gone to another thread meanwhile.
    if (location.hash.startsWith(`#${threadId}`)) location.hash = `${threadId}/timeline`;
  };
  const stop = () => link.act(isWorking ? "turn/interrupt" : "thread/stop", { threadId });
  return frame(
    title(thread),
    about(thread, tree, cost),
    state(thread),
    h("div", { id: "tabs" }, PANES.map(tab)),
    shown === "timeline"
      ? h(Timeline, { transcript, sought })
      : h("section", { key: shown, id: shown, class: "pane", tabIndex: 0 }, panes[shown]?.() ?? quiet("…")),
    h(Pending, { thread }),
    !thread.parentThreadId && h(Steps, { job: thread, hasComposer: true }),
    h(
      "section",
      { id: "approvals", "aria-label": "Waiting for you", "aria-live": "polite" },
      h(Cards, { approvals: thread.pendingApprovals, current: threadId }),
    ),
    h(
      Composer,
      {
        name: threadId,
        label: isWorking ? "Steer" : "Send",
        placeholder: isWorking ? "Add to the running turn" : "What should the agent do?",
        send,
      },
      isUnderWay(thread) && action("Interrupt", stop),
    ),
  );
}
