// The form for a new job. Nothing starts but by its button or Ctrl-Enter, and it keeps what was typed.

import { Composer, say } from "./composer.js";
import { h, useEffect, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { useChanging, useReply } from "./state.js";
import { folder, quiet } from "./words.js";

/** @import {ProjectFacts, SandboxMode} from "./protocol.js" */
/** What has not been typed or ticked follows the project.
 * @typedef {{project?: string, model?: string, check?: string, limit?: string, sandbox?: string,
 *   hosts?: string, hasCheckout?: boolean}} Form */

const STORED = "new job";
const SANDBOXES = ["", "read-only", "workspace-write", "danger-full-access"];
const AGENTS = ["claude/default", "codex/default"];

/** @param {Form} form @param {string} text @param {string} idempotencyKey */
async function start(form, text, idempotencyKey) {
  const facts = await link.act("project/read", { cwd: form.project?.trim() || undefined });
  const check = (form.check ?? facts.check)?.trim();
  const { thread } = await link.act("thread/start", {
    idempotencyKey,
    cwd: facts.folder,
    model: form.model?.trim() || undefined,
    sandbox: /** @type {SandboxMode | undefined} */ (form.sandbox || undefined),
    allowHosts: form.hosts?.split(/[\s,]+/).filter(Boolean),
    maxCost: form.limit ? Number(form.limit) : undefined,
    worktree: hasCheckout(form, facts),
  });
  await say(thread.id, text, idempotencyKey, check ? [check] : undefined);
  localStorage.setItem(
    STORED,
    JSON.stringify({ project: form.project, model: form.model, limit: form.limit }),
  );
  location.hash = `${thread.id}/timeline`;
}

/** @param {Form} form @param {ProjectFacts | undefined} facts */
const hasCheckout = (form, facts) =>
  form.hasCheckout ?? (!!facts?.isRepository && form.sandbox !== "read-only");

/** A path that is half typed is no fault, so nothing is said of it. @param {string | undefined} project */
function useFacts(project) {
  const [facts, setFacts] = useState(/** @type {ProjectFacts | undefined} */ (undefined));
  useEffect(() => {
    let isWanted = true;
    link
      .call("project/read", { cwd: project?.trim() || undefined })
      .catch(() => undefined)
      .then((found) => isWanted && setFacts(found));
    return () => void (isWanted = false);
  }, [project]);
  return facts;
}

/** @param {string} id @param {string[]} values */
const choices = (id, values) =>
  h(
    "datalist",
    { id },
    [...new Set(values)].map((value) => h("option", { value })),
  );

export function NewJob() {
  const [form, setForm] = useState(
    () => /** @type {Form} */ (JSON.parse(localStorage.getItem(STORED) ?? "{}")),
  );
  const facts = useFacts(form.project);
  const models = useReply("model/list", { includeHidden: true })?.data.filter((model) => !model.hidden) ?? [];
  const recent = useChanging(overview).roots().map(folder);
  const change = (/** @type {Form} */ changed) => {
    localStorage.setItem(STORED, JSON.stringify({ ...form, ...changed }));
    setForm({ ...form, ...changed });
  };
  const target = (/** @type {Event} */ event) => /** @type {HTMLInputElement} */ (event.target);
  /** @param {Exclude<keyof Form, "hasCheckout">} name @param {string} label @param {string} placeholder */
  const field = (name, label, placeholder, more = {}) => {
    const onInput = (/** @type {Event} */ event) => change({ [name]: target(event).value });
    return h(
      "label",
      {},
      label,
      h("input", { type: "text", value: form[name] ?? "", placeholder, onInput, ...more }),
    );
  };
  const sandbox = h(
    "select",
    {
      value: form.sandbox ?? "",
      onChange: (/** @type {Event} */ event) => change({ sandbox: target(event).value }),
    },
    SANDBOXES.map((value) => h("option", { value }, value || "As configured")),
  );
  const checkout = h("input", {
    type: "checkbox",
    checked: hasCheckout(form, facts),
    onChange: (/** @type {Event} */ event) => change({ hasCheckout: target(event).checked }),
  });
  const defaultModel = models.find((model) => model.isDefault)?.qualifiedName ?? "provider/name";
  const fields = h(
    "div",
    { class: "fields" },
    field("project", "Project", facts?.folder ?? "Such as: ~/code/app", { list: "projects" }),
    field("model", "Model or agent", defaultModel, { list: "models" }),
    field("check", "Check that must pass", "Such as: cargo test", {
      value: form.check ?? facts?.check ?? "",
    }),
    field("limit", "Limit in dollars", "By default $25", { type: "number", min: 0, step: "any" }),
    h("label", {}, "Sandbox", sandbox),
    field("hosts", "Hosts that it may reach", "Such as: @crates, example.com"),
    h("label", { class: "line" }, checkout, "Work in a checkout of its own, to merge later"),
    facts && !hasCheckout(form, facts) && quiet(`It will work in your own files, in ${facts.folder}.`),
    choices("projects", recent),
    choices("models", [...models.map((model) => model.qualifiedName), ...AGENTS]),
  );
  return h(Composer, {
    name: "new",
    label: "Start",
    placeholder: "What should the agent do? Ctrl-Enter starts it.",
    fields,
    send: (text, key) => start(form, text, key),
  });
}
