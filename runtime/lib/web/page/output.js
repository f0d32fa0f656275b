// What a command wrote, with its colours, and whole if the reader asks.

import { Anser, Fragment, h, useLayoutEffect, useMemo, useRef, useState } from "./libraries.js";
import { useReply } from "./state.js";
import { revealed } from "./words.js";

const MAX_COLOURED_PIECES = 20_000;
const NEAR_PIXELS = 20;

/** One of a terminal's 256 colours past the first 16: a cube of 6 levels, and then greys. @param {number} index */
function ofPalette(index) {
  if (index >= 232) return Array(3).fill(8 + 10 * (index - 232));
  const levels = [36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6);
  return levels.map((level) => level && 55 + 40 * level);
}

/** @param {string} text */
function coloured(text) {
  if (!text.includes("\x1b")) return revealed(text);
  const pieces = Anser.ansiToJson(text, { use_classes: true, remove_empty: true });
  if (pieces.length > MAX_COLOURED_PIECES) return revealed(pieces.map((piece) => piece.content).join(""));
  return pieces.map(({ content, fg, fg_truecolor, decorations }) => {
    const index = /^ansi-palette-(\d+)$/.exec(fg ?? "")?.[1];
    const rgb = index ? ofPalette(Number(index)).join() : fg_truecolor;
    const style = rgb ? { color: `rgb(${rgb})` } : undefined;
    const kinds = [fg?.replace("bright-", ""), decorations.includes("bold") && "ansi-bold"];
    return h("span", { class: kinds.filter(Boolean).join(" "), style }, revealed(content));
  });
}

/** @param {{text: string, threadId: string, wholeId?: string | null, colouredId?: string | null}} props */
export function Output({ text, threadId, wholeId, colouredId }) {
  const [isWhole, setWhole] = useState(false);
  const outputId = isWhole || !wholeId ? (colouredId ?? wholeId) : null;
  const isAtEnd = useRef(true);
  // A long output loses its middle when its command ends. Someone who is reading it keeps what they see.
  const streamed = useRef(text);
  if (!wholeId || isAtEnd.current) streamed.current = text;
  const shown =
    useReply("thread/output/read", outputId ? { threadId, outputId } : null)?.text ?? streamed.current;
  const box = useRef(/** @type {HTMLPreElement | null} */ (null));
  useLayoutEffect(() => {
    if (box.current && isAtEnd.current && !isWhole) box.current.scrollTop = box.current.scrollHeight;
  }, [shown]);
  const onScroll = () => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {HTMLElement} */ (box.current);
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
  };
  const pieces = useMemo(() => coloured(shown), [shown]);
  return h(
    Fragment,
    {},
    shown &&
      h("pre", { class: isWhole ? "output whole" : "output", tabIndex: 0, ref: box, onScroll }, pieces),
    wholeId &&
      !isWhole &&
      h("button", { class: "link", onClick: () => setWhole(true) }, "Read the whole output"),
  );
}
