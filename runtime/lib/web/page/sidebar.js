// Threads as a list, and as a tree of agents.

import { h, useEffect, useState } from "./libraries.js";
import { overview } from "./overview.js";
import { complain, useChanging, useReply } from "./state.js";
import { count, doing, dollars, folder, isUnderWay, short, state, title, when } from "./words.js";

/** @import {Thread} from "./protocol.js" */

const TYPING_MS = 200;
const MAX_HITS = 100;
const LEAD_CHARACTERS = 12;

/** @param {Thread} thread @param {import("preact").ComponentChild} detail @param {string} current */
function row(thread, detail, current, href = `#${thread.id}`) {
  const heading = h("span", { class: "line" }, h("strong", { class: "grow" }, title(thread)), state(thread));
  const properties = { class: "thread", href, "aria-current": thread.id === current || undefined };
  return h("a", properties, heading, h("span", { class: "quiet" }, detail));
}

/** @param {Thread} thread */
function about(thread) {
  const now = isUnderWay(thread) ? doing(thread.activity) : when(thread.updatedAt * 1000);
  return `${folder(thread).split("/").at(-1)} · ${now}`;
}

/** From just before the first word that was sought, since one line has no room for more.
 * @param {string} snippet @param {string} sought */
function marked(snippet, sought) {
  const word = sought.split(/\s+/)[0].toLowerCase();
  const at = snippet.toLowerCase().indexOf(word);
  if (at < 0) return snippet;
  const before = snippet.slice(Math.max(0, at - LEAD_CHARACTERS), at);
  return [before, h("mark", {}, snippet.slice(at, at + word.length)), snippet.slice(at + word.length)];
}

/** @param {{current: string}} props */
export function Sidebar({ current }) {
  const [typed, setTyped] = useState("");
  const [searchTerm, setSearchTerm] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSearchTerm(typed.trim()), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const { inbox, nextCursor, threads } = useChanging(overview);
  const waiting = overview.needingPerson();
  const listed = useReply("thread/search", searchTerm ? { searchTerm, limit: MAX_HITS } : null);
  const archived = useReply(
    "thread/search",
    searchTerm ? { searchTerm, limit: MAX_HITS, archived: true } : null,
  );
  const hits = listed && archived && [...listed.data, ...archived.data];
  const found = hits?.map(({ thread, snippet, turnId }) => {
    const place = turnId ? `/timeline/${turnId}/${encodeURIComponent(searchTerm)}` : "";
    return h(
      "li",
      { key: thread.id },
      row(
        threads.get(thread.id) ?? thread,
        [thread.archived && "Archived · ", marked(snippet, searchTerm)],
        current,
        `#${thread.id}${place}`,
      ),
    );
  });
  const rows =
    found ?? overview.roots().map((root) => h("li", { key: root.id }, row(root, about(root), current)));
  const place = (/** @type {string} */ name, /** @type {import("preact").ComponentChild[]} */ ...label) =>
    h("a", { href: `#${name}`, "aria-current": name === current || undefined }, ...label);
  return h(
    "nav",
    { "aria-label": "Threads" },
    h(
      "header",
      {},
      h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }),
      h("h1", {}, "Selvedge"),
      h("a", { class: "button", href: "#new" }, "New job"),
    ),
    h(
      "div",
      { class: "places" },
      place("", "Jobs ", waiting > 0 && h("span", { class: "badge needsPerson" }, waiting)),
      place("inbox", "Inbox ", inbox.length > 0 && h("span", { class: "badge needsPerson" }, inbox.length)),
      place("schedules", "Schedules"),
      place("costs", "Costs"),
    ),
    h("input", {
      id: "search",
      type: "search",
      placeholder: "Search all threads  ( / )",
      "aria-label": "Search all threads",
      onInput: (/** @type {InputEvent} */ event) =>
        setTyped(/** @type {HTMLInputElement} */ (event.target).value),
    }),
    h(
      "ul",
      { id: "threads" },
      rows.length ? rows : h("li", { class: "quiet empty" }, found ? "Nothing found." : "No threads yet."),
    ),
    (listed?.nextCursor || archived?.nextCursor) &&
      h("p", { class: "quiet" }, "More threads fit; add a word."),
    nextCursor && !found && h("button", { onClick: () => overview.more().catch(complain) }, "More threads"),
  );
}

/** @param {Thread} agent @param {Thread[]} all @param {string} current @returns {import("preact").ComponentChild} */
export function branch(agent, all, current) {
  const children = all.filter((child) => child.parentThreadId === agent.id);
  const spent = agent.costUsd ? dollars(agent.costUsd) : count(agent.totalTokens, "token");
  const detail = [short(agent.id), agent.agentRole, spent, doing(agent.activity)].filter(Boolean).join(" · ");
  return h(
    "li",
    { key: agent.id },
    row(agent, detail, current, `#${agent.id}/timeline`),
    children.length > 0 &&
      h(
        "ul",
        {},
        children.map((child) => branch(child, all, current)),
      ),
  );
}
