// Threads as a list, and as a tree of agents.

import { h, short } from "./dom.js";

/** @param {any} thread */
export const title = (thread) => thread.name || thread.preview || "A new thread";

/** @param {any} thread */
export function state({ activity }) {
  const word = activity.state === "needsPerson" ? "needs you" : activity.state;
  return h("span", { className: `badge ${activity.state}`, title: doing(activity) }, word);
}

/** What there is to say beside the state. @param {any} activity */
export const doing = ({ detail, untilMs }) =>
  untilMs ? `${detail}, until ${new Date(untilMs).toLocaleTimeString()}` : detail;

/** @param {number} seconds */
function when(seconds) {
  const at = new Date(seconds * 1000);
  return at.toDateString() === new Date().toDateString()
    ? at.toLocaleTimeString([], { timeStyle: "short" })
    : at.toLocaleDateString();
}

/** @param {any} thread @param {string} detail @param {string | undefined} current */
function link(thread, detail, current) {
  const heading = h("span", "line", h("strong", "grow", title(thread)), state(thread));
  return h(
    "a",
    { className: "thread", href: `#${thread.id}`, ariaCurrent: thread.id === current ? "page" : null },
    heading,
    h("span", "quiet", detail),
  );
}

/** @param {{thread: any, snippet?: string}} hit @param {string | undefined} current */
export const row = ({ thread, snippet }, current) =>
  h(
    "li",
    {},
    link(thread, snippet || `${when(thread.updatedAt)} · ${thread.cwd.split("/").at(-1)}`, current),
  );

/** @param {any} agent @param {any[]} all @param {string} current @returns {HTMLElement} */
export function branch(agent, all, current) {
  const children = all
    .filter((child) => child.parentThreadId === agent.id)
    .map((child) => branch(child, all, current));
  const detail = [short(agent.id), agent.agentRole, `${agent.totalTokens.toLocaleString()} tokens`]
    .filter(Boolean)
    .join(" · ");
  return h("li", {}, link(agent, detail, current), children.length > 0 && h("ul", {}, ...children));
}
