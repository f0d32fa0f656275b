// What waits for the user.

import { change } from "./diff.js";
import { Fragment, h, useEffect, useState } from "./libraries.js";
import { link } from "./link.js";
import { overview } from "./overview.js";
import { announce, complain, useChanging } from "./state.js";
import { count, quiet, revealed, short, title } from "./words.js";

/** @import {Approval, ApprovalAnswer} from "./protocol.js" */
/** @typedef {Pick<ApprovalAnswer, "decision" | "answers" | "reason">} Verdict */

/** When cards come or go, others move under the pointer. None can be answered for this long. */
const SETTLING_MS = 700;

/** @param {Approval} approval @param {Verdict} verdict */
async function answer({ threadId, approvalId }, verdict) {
  const { taken } = await link.act("approval/answer", { threadId, approvalId, ...verdict });
  if (!taken) announce("Your answer did not count: it had been settled elsewhere.");
}

/** The buttons come after the whole command, so the way to them leads past it.
 * @param {Approval} approval @param {(verdict: Verdict) => void} send @param {boolean} disabled */
function decisions(approval, send, disabled) {
  const { command, cwd, host, prefix, project } = approval;
  const button = (/** @type {string} */ label, /** @type {Verdict["decision"]} */ decision, kind = "") => {
    const onClick = (/** @type {MouseEvent} */ event) => event.detail <= 1 && send({ decision });
    return h("button", { class: kind, disabled, onClick }, label);
  };
  const declineWithReason = () => {
    const reason = window.prompt("What should the agent know?");
    if (reason !== null) send({ decision: "decline", reason });
  };
  const outside = approval.sandbox === "danger-full-access";
  const size = command?.includes("\n") ? `; ${count(command.split("\n").length, "line")}` : "";
  const covered = host
    ? `the host ${host}`
    : prefix && `every command that starts with “${prefix.join(" ")}”`;
  return [
    h(
      "div",
      { class: "subject" },
      command && h("pre", {}, revealed(command)),
      approval.changes.map((file) => change(file, "")),
    ),
    h(
      "p",
      { class: outside ? "danger" : "quiet" },
      outside ? "Outside the sandbox" : `In the ${approval.sandbox} sandbox`,
      cwd && `, in ${revealed(cwd)}`,
      size,
    ),
    h(
      "div",
      { class: "buttons" },
      button("Allow", "accept", "primary"),
      button("Allow in this thread", "acceptForSession"),
      host &&
        button("Always allow", {
          applyNetworkPolicyAmendment: { network_policy_amendment: { action: "allow", host } },
        }),
      prefix && button("Always allow", { acceptWithExecpolicyAmendment: { execpolicy_amendment: prefix } }),
      button("Decline", "decline"),
      h("button", { disabled, onClick: declineWithReason }, "Say why not…"),
      button("Cancel the turn", "cancel"),
    ),
    quiet(revealed(`“Allow in this thread” covers ${approval.sessionReach}.`)),
    covered &&
      quiet(revealed(`“Always allow” covers ${covered}, in every thread of ${project ?? "every project"}.`)),
  ];
}

/** @param {{approval: Approval, send: (verdict: Verdict) => void, disabled: boolean}} props */
function Questions({ approval: { questions }, send, disabled }) {
  const [replies, setReplies] = useState(questions.map(() => ""));
  const fields = questions.map(({ question, options }, at) => {
    const onInput = (/** @type {InputEvent} */ event) =>
      setReplies(replies.with(at, /** @type {HTMLInputElement} */ (event.target).value));
    const choices = options?.map(({ label, description }) =>
      h(
        "li",
        { class: "line" },
        h("button", { type: "button", onClick: () => setReplies(replies.with(at, label)) }, label),
        h("span", { class: "quiet" }, description),
      ),
    );
    const input = h("input", { type: "text", required: true, value: replies[at], onInput });
    return h("div", {}, h("label", {}, question, input), h("ul", { class: "choices" }, choices));
  });
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    send({ answers: Object.fromEntries(questions.map(({ id }, at) => [id, { answers: [replies[at]] }])) });
  };
  return h(
    "form",
    { onSubmit },
    fields,
    h(
      "div",
      { class: "buttons" },
      h("button", { class: "primary", disabled }, "Answer"),
      h("button", { type: "button", disabled, onClick: () => send({ decision: "decline" }) }, "Decline"),
    ),
  );
}

/** @param {Approval} approval @param {string | undefined} current */
function asker(approval, current) {
  const id = approval.agentThreadId ?? approval.threadId;
  const thread = overview.threads.get(id);
  const name = h(
    "a",
    { href: `#${id}/timeline` },
    approval.agentTask ?? (thread ? title(thread) : short(id)),
  );
  return id === current ? "Waiting for you" : [approval.agentTask ? "A sub-agent asks: " : "", name];
}

/** @param {{approvals: Approval[], current?: string}} props */
export function Cards({ approvals, current }) {
  const layout = approvals.map((approval) => approval.approvalId).join();
  const [settled, setSettled] = useState("");
  const [isSending, setSending] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(layout), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [layout]);
  const disabled = isSending || settled !== layout;
  const cards = approvals.map((approval) => {
    const send = (/** @type {Verdict} */ verdict) => {
      setSending(true);
      answer(approval, verdict)
        .catch(complain)
        .finally(() => setTimeout(() => setSending(false), SETTLING_MS));
    };
    return h(
      "article",
      { class: "approval", key: approval.approvalId },
      h("h3", {}, asker(approval, current)),
      h("p", {}, revealed(approval.reason)),
      approval.questions.length
        ? h(Questions, { approval, send, disabled })
        : decisions(approval, send, disabled),
    );
  });
  return h(Fragment, {}, cards);
}

export function Inbox() {
  const { inbox } = useChanging(overview);
  return h(
    "div",
    { class: "stack" },
    h(Cards, { approvals: inbox }),
    !inbox.length && quiet("Nothing waits for you."),
  );
}
