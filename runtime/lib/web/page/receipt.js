import { h, revealed, short } from "./dom.js";

/** Each has its own sign as well as its own colour. @type {Record<string, string>} */
const OUTCOMES = {
  succeeded: "✓ succeeded",
  failed: "✗ failed",
  refused: "⊘ refused by a rule",
  declined: "⊖ declined by a person",
  sandboxFailed: "▲ no sandbox",
  timedOut: "◔ timed out",
  interrupted: "■ interrupted",
  unknown: "? unknown",
};

/** @param {string | undefined} outcome */
export const badge = (outcome) =>
  h("span", `badge ${outcome ?? "working"}`, outcome ? (OUTCOMES[outcome] ?? outcome) : "● open");

/** @param {string} role @param {Record<string, unknown>} facts */
function column(role, facts) {
  const known = Object.entries(facts).filter(
    ([, value]) => value !== null && value !== undefined && value !== "",
  );
  const rows = known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, revealed(String(value)))]);
  return h("div", {}, h("h3", {}, role), h("dl", {}, ...rows));
}

/** @param {any} it */
export function receipt(it) {
  const verdict = it.decidedBy ? (it.allowed ? "allowed" : "not allowed") : "none";
  const columns = [
    column("Owner", {
      tool: it.tool,
      thread: short(it.threadId),
      turn: short(it.turnId),
      call: short(it.itemId),
      began: new Date(it.startedAtMs).toLocaleString(),
    }),
    column("Governor", { asked: it.permission, verdict, by: it.decidedBy, why: it.reason }),
    column("Executor", {
      outcome: OUTCOMES[it.outcome]?.slice(2),
      exit: it.exitCode,
      signal: it.signal,
      took: it.durationMs === null ? null : `${it.durationMs} ms`,
      sandbox: it.enforced?.tier,
      gaps: it.enforced?.gaps.join("; "),
      output: it.outputDigest && `${it.outputBytes} bytes, ${it.outputDigest.slice(0, 12)}`,
      files: it.files.join(", "),
    }),
  ];
  return h("details", "receipt", h("summary", {}, "Receipt"), h("div", "roles", ...columns));
}
