// Which view the address names.

import { Inbox } from "./approvals.js";
import { Board } from "./board.js";
import { Costs } from "./costs.js";
import { Fragment, h, render, useEffect, useLayoutEffect, useState } from "./libraries.js";
import { link } from "./link.js";
import { NewJob } from "./new_job.js";
import { overview } from "./overview.js";
import { Schedules } from "./schedules.js";
import { Sidebar } from "./sidebar.js";
import { announce, banner, showTrouble, useChanging } from "./state.js";
import { ThreadView, frame } from "./thread.js";
import { title } from "./words.js";

/** @param {string[]} place a thread's id, its pane, a turn and words to find in that; or another view's name */
function view([name, pane, turnId, words]) {
  const scrolling = (/** @type {import("preact").ComponentChild} */ it) =>
    h("section", { class: "pane" }, it);
  switch (name) {
    case "":
    case "threads":
      return frame("Jobs", "What needs you, and what you can merge.", null, scrolling(h(Board, {})));
    case "new":
      return frame("A new job", "It goes on working when you close this page.", null, h(NewJob, {}));
    case "inbox":
      return frame("Inbox", "The approvals and questions of every thread.", null, scrolling(h(Inbox, {})));
    case "schedules":
      return frame("Schedules", "Work that starts by the clock.", null, scrolling(h(Schedules, {})));
    case "costs":
      return frame("Costs", "What the models' calls have cost.", null, scrolling(h(Costs, {})));
    default:
      return h(ThreadView, {
        key: name,
        threadId: name,
        pane,
        sought: turnId ? { turnId, words } : undefined,
      });
  }
}

function dismiss() {
  announce("");
  showTrouble("");
}

function App() {
  const [hash, setHash] = useState(location.hash);
  const { threads } = useChanging(overview);
  const waiting = overview.needingPerson();
  const place = hash
    .slice(1)
    .split("/")
    .map((part) => new URLSearchParams(`_=${part}`).get("_") ?? "");
  const thread = threads.get(place[0]);
  useEffect(() => {
    window.onhashchange = () =>
      location.hash.startsWith("#token=") ? location.reload() : setHash(location.hash);
  }, []);
  // What was said of one thread or view is not true of the next.
  useLayoutEffect(() => announce(""), [place[0]]);
  document.body.classList.toggle("reading", place[0] !== "threads");
  document.title = `${waiting ? `(${waiting}) ` : ""}${thread ? `${title(thread)} · ` : ""}Selvedge`;
  useChanging(banner);
  const words = [banner.words, banner.trouble].filter(Boolean).join("\n");
  return h(
    Fragment,
    {},
    h(Sidebar, { current: thread?.sessionId ?? place[0] }),
    view(place),
    h("p", { id: "banner", role: "alert", hidden: !words, onClick: dismiss }, words),
  );
}

document.onkeydown = (event) => {
  if (event.key === "Escape") dismiss();
  if (event.key !== "/" || document.activeElement?.matches("input, textarea")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
};
link.onTrouble = showTrouble;
link.onAct = () => announce("");
overview.start();
link.connect();
render(h(App, {}), document.body);
