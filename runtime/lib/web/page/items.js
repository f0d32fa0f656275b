// One element for each kind of item.

import { change } from "./diff.js";
import { h } from "./libraries.js";
import { Markdown } from "./markdown.js";
import { Output } from "./output.js";
import { badge, receipt } from "./receipt.js";
import { count, quiet, revealed, short } from "./words.js";

/** @import {ComponentChildren} from "preact" */
/** @import {Input, Item, Receipt} from "./protocol.js" */
/** @typedef {{threadId: string, folder: string}} Place */

/** @param {Receipt} it */
function why(it) {
  const status = it.exitCode ? `Exit code ${it.exitCode}.` : it.signal && `Killed by signal ${it.signal}.`;
  return [status, it.detail ?? (it.allowed === false && it.reason)].filter(Boolean).join(" ");
}

/** @param {Item} item @param {string} title @param {...ComponentChildren} body */
function call(item, title, ...body) {
  const words = item.receipt && why(item.receipt);
  return h(
    "article",
    { class: `call ${item.outcome ?? "working"}` },
    h("header", {}, h("code", { class: "grow" }, revealed(title)), badge(item.outcome)),
    ...body,
    words && h("p", { class: "why" }, words),
    item.receipt && receipt(item.receipt),
  );
}

/** @param {Item} item @param {unknown} update */
function plan(item, update) {
  const steps = /** @type {{plan: {step: string, status: string}[]}} */ (update).plan;
  const kind = (/** @type {string} */ status) =>
    status === "completed" ? "done" : status === "pending" ? "" : "now";
  return call(
    item,
    "Plan",
    h(
      "ol",
      { class: "plan" },
      steps.map((step) => h("li", { class: kind(step.status) }, String(step.step))),
    ),
  );
}

/** @param {Input} piece */
const content = (piece) =>
  piece.type === "image"
    ? h("img", { src: piece.url, alt: "An attached picture" })
    : h("p", {}, "text" in piece && piece.text);

/** A result that was cut says where the rest is. @param {string} text @param {Place} place */
const result = (text, { threadId }) =>
  h(Output, { text, threadId, wholeId: /read_output with id "(\w+)" has the rest/.exec(text)?.[1] });

/** A failed call's receipt has the start of its error. @param {Item} item @param {string} text */
const unlessInReceipt = (item, text) => (item.receipt && why(item.receipt).includes(text) ? "" : text);

/** @param {Item} item @param {string} streamed @param {Place} place */
export function view(item, streamed, place) {
  switch (item.type) {
    case "userMessage": {
      if (!item.origin) return h("article", { class: "user" }, item.content.map(content));
      const text = item.content.map((piece) => ("text" in piece ? piece.text : "")).join("\n");
      return h(
        "article",
        { class: "report" },
        quiet(item.origin === "subAgent" ? "From a sub-agent" : "From the runtime"),
        result(text, place),
      );
    }
    case "agentMessage":
      return h(
        "article",
        { class: item.abandoned ? "agent abandoned" : "agent" },
        h(Markdown, { text: item.text || streamed }),
      );
    case "reasoning": {
      const text = item.summary.join("\n\n") || streamed;
      return h(
        "article",
        { class: "quiet" },
        h("details", {}, h("summary", {}, "Reasoning"), h(Markdown, { text })),
      );
    }
    case "commandExecution": {
      const [text, colouredId] = [item.aggregatedOutput ?? streamed, item.receipt?.colouredOutputId];
      const output = h(Output, { text, threadId: place.threadId, wholeId: item.outputId, colouredId });
      return call(item, `$ ${item.commandActions[0].command}`, output);
    }
    case "fileChange":
      return call(
        item,
        item.changes.length ? `Edit ${count(item.changes.length, "file")}` : "An edit that was not made",
        item.changes.map((file) => change(file, place.folder)),
      );
    case "collabAgentToolCall": {
      const links = item.receiverThreadIds.map((id) => h("a", { href: `#${id}/timeline` }, short(id)));
      return call(item, item.receipt?.tool ?? item.tool, h("p", { class: "why" }, links, item.prompt));
    }
    case "imageView":
      return call(item, `View ${item.path}`);
    case "contextCompaction":
      return h("article", { class: "quiet" }, "The context was compacted. The whole history stays here.");
    case "mcpToolCall": {
      const [first] = item.result?.content ?? [];
      return call(
        item,
        `${item.server}: ${item.tool} ${JSON.stringify(item.arguments)}`,
        result(
          first && "text" in first ? first.text : unlessInReceipt(item, item.error?.message ?? ""),
          place,
        ),
      );
    }
    case "dynamicToolCall": {
      if (item.tool === "update_plan" && item.outcome === "succeeded") return plan(item, item.arguments);
      const [first] = item.contentItems ?? [];
      const text = (first && "text" in first && first.text) || "";
      const words = typeof item.arguments === "string" ? item.arguments : JSON.stringify(item.arguments);
      return call(
        item,
        item.title ?? `${item.tool} ${words}`,
        result(item.success ? text : unlessInReceipt(item, text), place),
      );
    }
  }
}
