// Which thread is shown, and what the user does to it.

import { announce, byId, complain, h, refill } from "./dom.js";
import { diff } from "./items.js";
import { Link } from "./link.js";
import { branch, doing, row, state, title } from "./threads.js";
import { Timeline } from "./timeline.js";

const POLL_MS = 2000;
const THREADS_AT_ONCE = 50;

const link = new Link();
/** @type {Timeline | undefined} */
let timeline;
let pane = "timeline";
let limit = THREADS_AT_ONCE;
/** The key of the message in the box, so that sending it again after an error cannot double it. */
let key = crypto.randomUUID();

async function listThreads() {
  const searchTerm = byId("search").value.trim();
  const page = await link.call(searchTerm ? "thread/search" : "thread/list", {
    searchTerm,
    sortKey: "updated_at",
    limit,
  });
  if (searchTerm !== byId("search").value.trim()) return;
  const rows = page.data.map((/** @type {any} */ it) =>
    row(searchTerm ? it : { thread: it }, timeline?.threadId),
  );
  refill(
    byId("threads"),
    rows.length ? rows : [h("li", "quiet empty", searchTerm ? "Nothing found." : "No threads yet.")],
  );
  byId("more").hidden = !page.nextCursor;
}

/** @param {any} thread none for a new one */
function describe(thread) {
  const working = thread?.status.type === "active";
  const about =
    thread &&
    `${thread.modelProvider}/${thread.model} · ${thread.totalTokens.toLocaleString()} tokens · ${thread.cwd}`;
  byId("title").textContent = thread ? title(thread) : "A new thread";
  byId("about").textContent = thread
    ? [doing(thread.activity), about].filter(Boolean).join(" · ")
    : "It goes on working when you close this page.";
  document.title = `${thread?.activity.state === "needsPerson" ? "● " : ""}${thread ? `${title(thread)} · ` : ""}Selvedge`;
  refill(byId("state"), thread ? [state(thread)] : []);
  [byId("interrupt").hidden, byId("folder").hidden, byId("tabs").hidden] = [!working, !!thread, !thread];
  byId("send").textContent = working ? "Steer" : "Send";
  byId("message").placeholder = working ? "Add to the running turn" : "What should the agent do?";
}

async function refresh() {
  const threadId = timeline?.threadId;
  if (!threadId) return describe(null);
  const { thread } = await link.call("thread/read", { threadId });
  if (threadId !== timeline?.threadId) return;
  describe(thread);
  if (pane === "agents") {
    const root = await link.call("thread/read", { threadId: thread.sessionId });
    const all = await link.call("thread/list", { ancestorThreadId: thread.sessionId });
    refill(byId("agents"), [h("ul", "tree", branch(root.thread, all.data, threadId))]);
  }
}

async function showChanges() {
  const changes = await link.call("thread/diff/read", { threadId: timeline?.threadId });
  const skipped = changes.skipped.map((/** @type {string} */ words) =>
    h("p", "warning", `Not covered: ${words}`),
  );
  const heading = h(
    "p",
    "quiet",
    changes.diff ? "The latest turn that changed files:" : "No turn has changed a file.",
  );
  refill(byId("changes"), [heading, ...skipped, ...(changes.diff ? [diff(changes.diff)] : [])]);
}

/** @param {string} name */
function showPane(name) {
  pane = name;
  for (const tab of byId("tabs").children) {
    tab.ariaPressed = String(tab.dataset.pane === name);
    byId(tab.dataset.pane).hidden = tab.dataset.pane !== name;
  }
  (name === "changes" ? showChanges() : refresh()).catch(complain);
}

function route() {
  const wanted = location.hash.slice(1);
  if (wanted.startsWith("token=")) return location.reload();
  document.body.classList.toggle("reading", wanted !== "");
  timeline?.close();
  ["timeline", "approvals", "changes", "agents"].forEach((id) => byId(id).replaceChildren());
  timeline = wanted && wanted !== "new" ? new Timeline(link, wanted, route) : undefined;
  timeline?.open().catch(complain);
  showPane("timeline");
  listThreads().catch(complain);
  if (wanted === "new") byId("message").focus();
}

async function send() {
  const text = byId("message").value;
  const start = { cwd: byId("folder").value.trim() || null, idempotencyKey: key };
  const threadId = timeline?.threadId ?? (await link.call("thread/start", start)).thread.id;
  await link.call("turn/start", { threadId, input: [{ type: "text", text }], clientUserMessageId: key });
  if (byId("message").value === text) byId("message").value = "";
  key = crypto.randomUUID();
  announce("");
  location.hash = threadId;
}

async function poll() {
  if (!document.hidden) await Promise.all([byId("search").value || listThreads(), refresh()]).catch(complain);
  setTimeout(poll, POLL_MS);
}

/** Runs `work` once for a burst of calls. @param {() => Promise<unknown>} work */
function coalesced(work) {
  let timer = 0;
  return () => {
    timer ||= window.setTimeout(() => {
      timer = 0;
      work().catch(complain);
    }, 120);
  };
}

const [refreshSoon, listSoon] = [coalesced(refresh), coalesced(listThreads)];
link.onReconnect = () => void timeline?.resume().catch(complain);
link.onNotification = (method, params) => {
  if (!timeline || params.threadId !== timeline.threadId) return;
  timeline.take(method, params);
  if (method === "thread/deleted") location.hash = "";
  if (method === "thread/activity/changed") [refreshSoon, listSoon].forEach((soon) => soon());
  if (method === "turn/diff/updated" && pane === "changes") showChanges().catch(complain);
};

byId("search").oninput = listSoon;
byId("more").onclick = () => {
  limit += THREADS_AT_ONCE;
  listSoon();
};
byId("banner").onclick = () => announce("");
byId("interrupt").onclick = () =>
  link.call("turn/interrupt", { threadId: timeline?.threadId }).catch(complain);
for (const tab of byId("tabs").children) tab.onclick = () => showPane(tab.dataset.pane);
byId("message").oninput = () => (key = crypto.randomUUID());
byId("message").onkeydown = (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("composer").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  send().catch(complain);
};
document.onkeydown = (event) => {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea")) return;
  event.preventDefault();
  byId("search").focus();
};
window.onhashchange = route;

link.connect();
route();
poll();
