// Writing to an agent. Each thread keeps its own draft, through a reload too.

import { h, useState } from "./libraries.js";
import { link } from "./link.js";
import { complain, freshKey } from "./state.js";

/** @import {ComponentChildren} from "preact" */
/** @typedef {{text: string, key: string}} Draft */

/** @param {string} stored @returns {Draft} */
const load = (stored) => ({
  text: localStorage.getItem(stored) ?? "",
  key: localStorage.getItem(`key of ${stored}`) ?? freshKey(),
});

/** A draft keeps its key until it changes, so that sending it again after an error cannot double it.
 * With `fields` it is a longer form, which Enter alone does not send.
 * @param {{name: string, label: string, placeholder: string, fields?: ComponentChildren, children?: ComponentChildren,
 *   send: (text: string, key: string) => Promise<unknown>}} props */
export function Composer({ name, label, placeholder, fields, children, send }) {
  const stored = `draft ${name}`;
  const [draft, setDraft] = useState(() => load(stored));
  const [isSending, setSending] = useState(false);
  const keep = (/** @type {string} */ text) => {
    if (text) {
      localStorage.setItem(stored, text);
      localStorage.setItem(`key of ${stored}`, freshKey());
    } else {
      localStorage.removeItem(stored);
      localStorage.removeItem(`key of ${stored}`);
    }
    setDraft(load(stored));
  };
  const onSubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const { text, key } = load(stored);
    if (isSending || !text) return;
    setSending(true);
    try {
      await send(text, key);
      if (localStorage.getItem(stored) === text) keep("");
    } catch (error) {
      complain(error);
    }
    setSending(false);
  };
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || target.matches("button")) return;
    const sends = !fields || event.ctrlKey || event.metaKey;
    // A browser sends a form on Enter in any of its one-line fields.
    if (sends || target.matches("input")) event.preventDefault();
    if (sends) target.closest("form")?.requestSubmit();
  };
  const onInput = (/** @type {Event} */ event) =>
    keep(/** @type {HTMLTextAreaElement} */ (event.target).value);
  const onChange = (/** @type {Event} */ event) =>
    /** @type {HTMLElement} */ (event.target).matches("textarea") || keep(draft.text);
  return h(
    "form",
    { class: fields ? "composer job pane" : "composer", onSubmit, onKeyDown, onChange },
    h("textarea", {
      name: "message",
      rows: 2,
      "aria-label": "Message",
      required: true,
      placeholder,
      value: draft.text,
      onInput,
    }),
    fields,
    children,
    h("button", { class: "primary", disabled: isSending }, label),
  );
}

/** It is sent now or not at all, so that it cannot arrive later, when it is no longer meant.
 * @param {string} threadId @param {string} text @param {string} clientUserMessageId @param {string[]} [until] */
export const say = (threadId, text, clientUserMessageId, until) =>
  link.act("turn/start", { threadId, input: [{ type: "text", text }], clientUserMessageId, until });
