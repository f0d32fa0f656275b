// Writing to an agent. Each thread keeps its own draft, through a reload too.

import { h, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { announce, complain, freshKey, useReply } from "./state.js";
import { folder } from "./words.js";

/** @import {ComponentChildren} from "preact" */
/** @import {SandboxMode} from "./protocol.js" */

/** A draft keeps its key until it changes, so that sending it again after an error cannot double it.
 * @param {{name: string, label: string, placeholder: string, fields?: ComponentChildren, children?: ComponentChildren,
 *   send: (text: string, key: string, form: FormData) => Promise<unknown>}} props */
export function Composer({ name, label, placeholder, fields, children, send }) {
  const stored = `draft ${name}`;
  const [draft, setDraft] = useState(() => ({ text: localStorage.getItem(stored) ?? "", key: freshKey() }));
  const keep = (/** @type {string} */ text) => {
    if (text) localStorage.setItem(stored, text);
    else localStorage.removeItem(stored);
    setDraft({ text, key: freshKey() });
  };
  const onSubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const text = String(form.get("message"));
    try {
      await send(text, draft.key, form);
      announce("");
      if (localStorage.getItem(stored) === text) keep("");
    } catch (error) {
      complain(error);
    }
  };
  const box = (/** @type {Event} */ event) => /** @type {HTMLTextAreaElement} */ (event.target);
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box(event).form?.requestSubmit();
  };
  const onInput = (/** @type {Event} */ event) => keep(box(event).value);
  return h(
    "form",
    {
      class: fields ? "composer job pane" : "composer",
      onSubmit,
      onChange: () => fields && setDraft((it) => ({ ...it, key: freshKey() })),
    },
    h("textarea", {
      name: "message",
      rows: 2,
      "aria-label": "Message",
      required: true,
      placeholder,
      value: draft.text,
      onInput,
      onKeyDown,
    }),
    fields,
    children,
    h("button", { class: "primary" }, label),
  );
}

/** @param {string} threadId @param {string} text @param {string} clientUserMessageId @param {string[]} [until] */
export const say = (threadId, text, clientUserMessageId, until) =>
  link.call("turn/start", { threadId, input: [{ type: "text", text }], clientUserMessageId, until });

/** @param {string} text @param {string} idempotencyKey @param {FormData} form */
async function start(text, idempotencyKey, form) {
  const field = (/** @type {string} */ name) => String(form.get(name) ?? "").trim() || undefined;
  const [check, limit] = [field("check"), field("limit")];
  const { thread } = await link.call("thread/start", {
    idempotencyKey,
    cwd: field("project"),
    model: field("model"),
    sandbox: /** @type {SandboxMode | undefined} */ (field("sandbox")),
    allowHosts: field("hosts")
      ?.split(/[\s,]+/)
      .filter(Boolean),
    maxCost: limit ? Number(limit) : undefined,
    worktree: form.has("worktree"),
  });
  await say(thread.id, text, idempotencyKey, check ? [check] : undefined);
  location.hash = `${thread.id}/timeline`;
}

export function NewJob() {
  const models = useReply("model/list", { includeHidden: true })?.data.filter((it) => !it.hidden) ?? [];
  const field = (/** @type {string} */ label, /** @type {string} */ placeholder, more = {}) =>
    h(
      "label",
      {},
      label,
      h("input", { type: "text", name: label.split(" ")[0].toLowerCase(), placeholder, ...more }),
    );
  const choices = (/** @type {string} */ id, /** @type {Iterable<string>} */ values) =>
    h(
      "datalist",
      { id },
      [...new Set(values)].map((value) => h("option", { value })),
    );
  const sandboxes = ["", "read-only", "workspace-write", "danger-full-access"];
  const fields = h(
    "div",
    { class: "fields" },
    field("Project", "Where selvedge web runs", { list: "projects" }),
    field("Model", models.find((it) => it.isDefault)?.qualifiedName ?? "provider/name", { list: "models" }),
    field("Check that must pass", "Such as: cargo test"),
    field("Limit in dollars", "None", { type: "number", min: 0, step: "any" }),
    h(
      "label",
      {},
      "Sandbox",
      h(
        "select",
        { name: "sandbox" },
        sandboxes.map((value) => h("option", { value }, value || "As configured")),
      ),
    ),
    field("Hosts that it may reach", "Such as: @crates, example.com"),
    h(
      "label",
      { class: "line" },
      h("input", { type: "checkbox", name: "worktree" }),
      "Work in a checkout of its own, to merge later",
    ),
    choices("projects", overview.roots().map(folder)),
    choices(
      "models",
      models.map((it) => it.qualifiedName),
    ),
  );
  return h(Composer, {
    name: "new",
    label: "Start",
    placeholder: "What should the agent do?",
    fields,
    send: start,
  });
}
