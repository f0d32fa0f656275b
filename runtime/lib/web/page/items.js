// One element for each kind of item.

import { h, revealed, short } from "./dom.js";
import { Markdown } from "./markdown.js";
import { badge, receipt } from "./receipt.js";

const MAX_COLOURED_LINES = 5000;
const MAX_STREAMED_CHARACTERS = 100_000;

/** @typedef {{element: HTMLElement, grow?: (text: string) => void}} View */

/** @param {string} text */
export function diff(text) {
  const lines = revealed(text.replaceAll("\r\n", "\n")).split(/(?<=\n)/);
  const kind = (/** @type {string} */ line) =>
    /^(diff |\+\+\+ |--- )/.test(line)
      ? "file"
      : ({ "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "");
  const coloured = lines.slice(0, MAX_COLOURED_LINES).map((line) => h("span", kind(line), line));
  return h("pre", { className: "diff", tabIndex: 0 }, ...coloured, lines.slice(MAX_COLOURED_LINES).join(""));
}

/** Paths inside it are shown without it. */
export const workspace = { folder: "" };

/** @param {string} path */
const near = (path) =>
  path.startsWith(`${workspace.folder}/`) ? path.slice(workspace.folder.length + 1) : path;

/** @param {any} change */
const changeTitle = ({ kind, path }) =>
  kind.move_path ? `move ${near(path)} to ${near(kind.move_path)}` : `${kind.type} ${near(path)}`;

/** @param {any} change */
export function change(change) {
  const sign = change.kind.type === "add" ? "+" : change.kind.type === "delete" ? "-" : "";
  const text = sign ? change.diff.replace(/[^\n]*\n|[^\n]+/g, `${sign}$&`) : change.diff;
  return h("div", {}, h("p", "path", revealed(changeTitle(change))), diff(text));
}

/** @param {string | null | undefined} text */
const output = (text) => h("pre", { className: "output", tabIndex: 0 }, text);

/** @param {any} item @param {string} title @param {...(Node | false)} body */
function call(item, title, ...body) {
  const why = item.receipt?.detail ?? (item.receipt?.allowed === false && item.receipt.reason);
  const heading = h("header", {}, h("code", "grow", revealed(title)), badge(item.outcome));
  return h(
    "article",
    `call ${item.outcome ?? "working"}`,
    heading,
    ...body,
    why && h("p", "why", why),
    item.receipt && receipt(item.receipt),
  );
}

/** @param {any} item */
function plan(item) {
  const steps = item.arguments.plan.map((/** @type {any} */ it) =>
    h("li", it.status === "completed" ? "done" : it.status === "pending" ? "" : "now", String(it.step)),
  );
  return call(item, "Plan", h("ol", "plan", ...steps));
}

/** @param {any} piece */
const content = (piece) =>
  piece.type === "image" ? h("img", { src: piece.url, alt: "An attached picture" }) : h("p", {}, piece.text);

/** @param {string} text @param {(body: HTMLElement) => HTMLElement} frame @returns {View} */
function prose(text, frame) {
  const markdown = new Markdown();
  markdown.set(text);
  return { element: frame(markdown.element), grow: (more) => markdown.set((text += more)) };
}

/** @param {any} item @returns {View} */
export function view(item) {
  switch (item.type) {
    case "userMessage": {
      const origin =
        item.origin && h("p", "quiet", item.origin === "subAgent" ? "From a sub-agent" : "From a terminal");
      return { element: h("article", item.origin ? "report" : "user", origin, ...item.content.map(content)) };
    }
    case "agentMessage":
      return prose(item.text, (body) => h("article", item.abandoned ? "agent abandoned" : "agent", body));
    case "reasoning":
      return prose(item.summary.join("\n\n"), (body) =>
        h("article", "quiet", h("details", {}, h("summary", {}, "Reasoning"), body)),
      );
    case "commandExecution": {
      const shown = output(item.aggregatedOutput);
      const grow = (/** @type {string} */ more) => {
        shown.textContent = (shown.textContent + more).slice(-MAX_STREAMED_CHARACTERS);
        requestAnimationFrame(() => (shown.scrollTop = shown.scrollHeight));
      };
      return { element: call(item, `$ ${item.commandActions[0].command}`, shown), grow };
    }
    case "fileChange":
      return {
        element: call(
          item,
          item.changes.length === 1 ? "Edit" : `Edit ${item.changes.length} files`,
          ...item.changes.map(change),
        ),
      };
    case "collabAgentToolCall": {
      const links = item.receiverThreadIds.map((/** @type {string} */ id) =>
        h("a", { href: `#${id}` }, short(id)),
      );
      return { element: call(item, item.receipt?.tool ?? item.tool, h("p", "why", ...links, item.prompt)) };
    }
    case "imageView":
      return { element: call(item, `View ${item.path}`) };
    case "contextCompaction":
      return { element: h("article", "quiet", "The context was compacted. The whole history stays here.") };
    default: {
      if (item.tool === "update_plan" && item.outcome === "succeeded") return { element: plan(item) };
      const result = item.contentItems?.[0]?.text ?? item.result?.content[0].text ?? item.error?.message;
      return {
        element: call(
          item,
          `${item.server ? `${item.server}: ` : ""}${item.tool} ${JSON.stringify(item.arguments)}`,
          output(result),
        ),
      };
    }
  }
}
