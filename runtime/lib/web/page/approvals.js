// What waits for the user.

import { complain, h, revealed, short } from "./dom.js";
import { change } from "./items.js";

/** @typedef {(verdict: object) => void} Answer */

/** @param {any} approval @param {Answer} answer */
function decisions(approval, answer) {
  const button = (/** @type {string} */ label, /** @type {unknown} */ decision, className = "") =>
    h("button", { className, onclick: () => answer({ decision }) }, label);
  const always = { acceptWithExecpolicyAmendment: { execpolicy_amendment: approval.prefix } };
  const outside = approval.sandbox === "danger-full-access";
  const lines = approval.command?.split("\n").length ?? 0;
  const place = `${approval.cwd ? `, in ${revealed(approval.cwd)}` : ""}${lines > 1 ? `; ${lines} lines` : ""}`;
  return [
    h(
      "div",
      { className: "subject", tabIndex: 0 },
      approval.command && h("pre", {}, revealed(approval.command)),
      ...approval.changes.map(change),
    ),
    h(
      "p",
      outside ? "danger" : "quiet",
      outside ? "Outside the sandbox" : `In the ${approval.sandbox} sandbox`,
      place,
    ),
    h(
      "div",
      "buttons",
      button("Allow", "accept", "primary"),
      button("Allow in this thread", "acceptForSession"),
      approval.host &&
        button(`Always allow ${revealed(approval.host)}`, {
          applyNetworkPolicyAmendment: { network_policy_amendment: { action: "allow", host: approval.host } },
        }),
      approval.prefix && button(`Always allow ${revealed(approval.prefix.join(" "))}`, always),
      button("Decline", "decline"),
      button("Cancel the turn", "cancel"),
    ),
  ];
}

/** @param {any[]} asked @param {Answer} answer */
function questions(asked, answer) {
  const inputs = asked.map(() => h("input", { required: true }));
  const fields = asked.map((question, at) => {
    const option = (/** @type {any} */ it) =>
      h(
        "button",
        { type: "button", title: it.description, onclick: () => (inputs[at].value = it.label) },
        it.label,
      );
    return h(
      "div",
      {},
      h("label", {}, question.question, inputs[at]),
      h("div", "buttons", ...question.options.map(option)),
    );
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    answer({ answers: Object.fromEntries(asked.map(({ id }, at) => [id, { answers: [inputs[at].value] }])) });
  };
  return [h("form", { onsubmit }, ...fields, h("div", "buttons", h("button", "primary", "Answer")))];
}

/** @param {import("./link.js").Link} link @param {any} approval */
export function card(link, approval) {
  const { threadId, approvalId, agentThreadId } = approval;
  /** @type {Answer} */
  const answer = (verdict) =>
    link.call("approval/answer", { threadId, approvalId, ...verdict }).catch(complain);
  const heading = h("h3", {}, agentThreadId ? `Sub-agent ${short(agentThreadId)} asks` : "Waiting for you");
  const body = approval.questions.length
    ? questions(approval.questions, answer)
    : decisions(approval, answer);
  return h(
    "article",
    { className: "approval", id: approvalId },
    heading,
    h("p", {}, revealed(approval.reason)),
    ...body,
  );
}
