import { h } from "./libraries.js";
import { revealed, short } from "./words.js";

/** @import {Outcome, Receipt} from "./protocol.js" */

/** Each has its own sign as well as its own colour. @type {Record<Outcome, string>} */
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

/** @param {Outcome | null | undefined} outcome */
export const badge = (outcome) =>
  h("span", { class: `badge ${outcome ?? "working"}` }, outcome ? OUTCOMES[outcome] : "● open");

/** @param {Record<string, unknown>} facts */
export function table(facts) {
  const known = Object.entries(facts).filter(
    ([, value]) => ![null, undefined, ""].includes(/** @type {string} */ (value)),
  );
  return h(
    "dl",
    {},
    known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, revealed(String(value)))]),
  );
}

/** @typedef {{host: string, sent: number, received: number, refused?: string | null}} Traffic */

/** @param {Traffic} traffic */
const traffic = ({ host, sent, received, refused }) =>
  refused ? `${host}, refused` : `${host}, ${sent} bytes sent, ${received} received`;

/** @param {Receipt} it */
export function receipt(it) {
  const column = (/** @type {string} */ role, /** @type {Record<string, unknown>} */ facts) =>
    h("div", {}, h("h3", {}, role), table(facts));
  const enforced = /** @type {{tier: string, gaps: string[]} | null} */ (it.enforced);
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
      outcome: OUTCOMES[it.outcome].slice(2),
      exit: it.exitCode,
      signal: it.signal,
      took: it.durationMs === null ? null : `${it.durationMs} ms`,
      sandbox: enforced?.tier,
      gaps: enforced?.gaps.join("; "),
      output: it.outputDigest && `${it.outputBytes} bytes, ${it.outputDigest.slice(0, 12)}`,
      files: it.files.join(", "),
      hosts: /** @type {Traffic[]} */ (it.hosts).map(traffic).join("; "),
    }),
  ];
  return h(
    "details",
    { class: "receipt" },
    h("summary", {}, "Receipt"),
    h("div", { class: "roles" }, columns),
  );
}
