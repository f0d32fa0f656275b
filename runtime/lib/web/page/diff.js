// Changes to files, with syntax colours and a place to comment on each line.

import { Composer } from "./composer.js";
import { Fragment, Prism, h, parsePatch, useMemo, useState } from "./libraries.js";
import { revealed } from "./words.js";

/** @import {ComponentChild} from "preact" */
/** @import {Change} from "./protocol.js" */
/** @typedef {{sign: string, text: string, number?: number}} Line */
/** @typedef {{threadId: string, source: string, send: (text: string, key: string) => Promise<unknown>}} Comment
 * `source` says whose change it is, unless that is the whole job's. */

/** A longer file is closed at first, and one that is much longer has no colours. */
const MAX_OPEN_LINES = 400;
const MAX_COLOURED_LINES = 5000;
const MAX_COLOURED_WIDTH = 500;
/** The endings that are not Prism's own names. @type {Record<string, string>} */
const LANGUAGES = { rs: "rust", h: "c", cc: "cpp", hpp: "cpp", mjs: "js", cjs: "js", pyi: "python" };
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

/** @param {Prism.TokenStream} tokens @returns {ComponentChild} */
function paint(tokens) {
  if (typeof tokens === "string") return tokens;
  return Array.isArray(tokens)
    ? tokens.map(paint)
    : h("span", { class: `token ${tokens.type}` }, paint(tokens.content));
}

/** What is no diff says why there is none, and is shown as it is. @param {string} patch @returns {Line[]} */
function linesOf(patch) {
  const plain = () =>
    patch
      .split("\n")
      .filter(Boolean)
      .map((text) => ({ sign: "@", text }));
  try {
    const lines = parsePatch(patch)
      .flatMap((file) => file.hunks)
      .flatMap(({ oldStart, newStart, lines }) => {
        let [old, fresh] = [oldStart, newStart];
        const numbered = lines.map((line) => {
          const [sign, number] = [line[0], { "-": old, "\\": undefined }[line[0]] ?? fresh];
          old += Number(sign === " " || sign === "-");
          fresh += Number(sign === " " || sign === "+");
          return { sign, text: line.slice(1).replace(/\r$/, ""), number: sign === "\\" ? undefined : number };
        });
        return Math.max(oldStart, newStart) > 1 ? [{ sign: "@", text: "⋯" }, ...numbered] : numbered;
      });
    return lines.length ? lines : plain();
  } catch {
    return plain();
  }
}

/** @param {{path: string, label?: string, patch: string, comment?: Comment}} props */
function File({ path, label, patch, comment }) {
  const latest = useMemo(() => linesOf(patch), [patch]);
  const [chosen, setChosen] = useState(/** @type {{at: number, lines: Line[]} | null} */ (null));
  // While a comment is written, the lines stay as they were, so that it stays with its own.
  const lines = chosen?.lines ?? latest;
  const [isOpen, setOpen] = useState(lines.length <= MAX_OPEN_LINES);
  const ending = path.split(".").at(-1)?.toLowerCase() ?? "";
  const grammar = lines.length <= MAX_COLOURED_LINES && Prism.languages[LANGUAGES[ending] ?? ending];
  const row = (/** @type {Line} */ { sign, text, number }, /** @type {number} */ at) => {
    const hasColours = number && typeof grammar === "object" && text.length <= MAX_COLOURED_WIDTH;
    const onClick = () => setChosen(at === chosen?.at ? null : { at, lines });
    const send = async (/** @type {string} */ words, /** @type {string} */ key) => {
      const place = `${path}, ${sign === "-" ? "removed " : ""}line ${number}${comment?.source}`;
      await comment?.send(`On ${place}:\n> ${text}\n\n${words}`, key);
      setChosen(null);
    };
    const gutter =
      comment && number
        ? h("button", { class: "number", "aria-label": `Comment on line ${number}`, onClick }, number)
        : h("span", { class: "number" }, number);
    return h(
      Fragment,
      {},
      h(
        "div",
        { class: `row ${KINDS[sign] ?? ""}` },
        gutter,
        h("code", {}, hasColours ? paint(Prism.tokenize(revealed(text), grammar)) : revealed(text)),
      ),
      at === chosen?.at &&
        h(
          Composer,
          {
            name: `${comment?.threadId}${comment?.source} ${path} ${sign}${number}`,
            label: "Comment",
            placeholder: "Tell the agent about this line",
            send,
          },
          h("button", { type: "button", onClick: () => setChosen(null) }, "Cancel"),
        ),
    );
  };
  const tally = (/** @type {string} */ sign) =>
    h("span", { class: `tally ${KINDS[sign]}` }, sign, lines.filter((line) => line.sign === sign).length);
  const onToggle = (/** @type {Event} */ event) =>
    setOpen(/** @type {HTMLDetailsElement} */ (event.target).open);
  return h(
    "details",
    { class: "file", open: isOpen, onToggle },
    h("summary", {}, revealed(label ?? path), tally("+"), tally("-")),
    isOpen && h("div", { class: "diff" }, lines.map(row)),
  );
}

/** The header names one path twice, so it is split in the middle, whatever spaces the path has.
 * @param {string} patch */
function pathOf(patch) {
  const names = patch.slice("diff --git ".length, patch.indexOf("\n"));
  const second = names.slice((names.length + 1) / 2);
  if (!second.startsWith('"')) return second.slice("b/".length);
  // git quotes a path as C does, with each byte beyond ASCII in octal.
  /** @type {Record<string, string>} */
  const named = { n: "\n", t: "\t", r: "\r" };
  const pieces = second.slice('"b/'.length, -1).match(/\\[0-7]{3}|\\.|[^\\]+/g) ?? [];
  const bytes = pieces.flatMap((piece) => {
    if (/^\\[0-7]/.test(piece)) return parseInt(piece.slice(1), 8);
    return [...new TextEncoder().encode(piece[0] === "\\" ? (named[piece[1]] ?? piece[1]) : piece)];
  });
  return new TextDecoder().decode(new Uint8Array(bytes));
}

/** @param {string} diff in git's format @param {Comment} comment */
export function files(diff, comment) {
  // A path can come twice. Its place in the list is no key, since a new file would move an open comment.
  const times = new Map();
  return diff
    .split(/^(?=diff --git )/m)
    .filter(Boolean)
    .map((patch) => {
      const path = pathOf(patch);
      times.set(path, (times.get(path) ?? 0) + 1);
      return h(File, { key: `${times.get(path)} ${path}`, path, patch, comment });
    });
}

/** @param {Change} change @param {string} folder paths inside it are shown without it */
export function change({ kind, path, diff }, folder) {
  const near = (/** @type {string} */ it) =>
    folder && it.startsWith(`${folder}/`) ? it.slice(folder.length + 1) : it;
  if (kind.type === "update") {
    const label = kind.move_path ? `move ${near(path)} to ${near(kind.move_path)}` : `update ${near(path)}`;
    return h(File, { path, label, patch: diff });
  }
  const lines = diff.replace(/\n$/, "").split("\n");
  const [sign, ranges] =
    kind.type === "add" ? ["+", `-0,0 +1,${lines.length}`] : ["-", `-1,${lines.length} +0,0`];
  return h(File, {
    path,
    label: `${kind.type} ${near(path)}`,
    patch: `@@ ${ranges} @@\n${sign}${lines.join(`\n${sign}`)}\n`,
  });
}
