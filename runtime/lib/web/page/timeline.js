// A transcript on the screen. It follows its end only while the reader is there.

import { view } from "./items.js";
import { Component, h, useEffect, useLayoutEffect, useRef, useState } from "./libraries.js";
import { complain, useChanging } from "./state.js";

/** @import {Entry, Transcript} from "./transcript.js" */
/** @typedef {{turnId: string, words: string}} Sought */

const NEAR_PIXELS = 40;

const Base = /** @type {typeof Component<{entry: Entry, transcript: Transcript}>} */ (Component);

class EntryView extends Base {
  /** @param {{entry: Entry}} next */
  shouldComponentUpdate = (next) => next.entry !== this.props.entry;

  render() {
    const { entry, transcript } = this.props;
    return entry.item
      ? view(entry.item, entry.streamed, transcript)
      : h("p", { class: "warning" }, entry.warning);
  }
}

/** Loads back to the start of the turn. Returns which of its entries has the words.
 * @param {Transcript} transcript @param {Sought} sought */
async function find(transcript, { turnId, words }) {
  while (transcript.earlier && transcript.entries.findIndex((entry) => entry.turnId === turnId) <= 0) {
    await transcript.loadEarlier();
  }
  const own = transcript.entries.filter((entry) => entry.turnId === turnId);
  const wanted = words.toLowerCase().split(/\s+/);
  const scores = own.map(
    ({ item }) =>
      wanted.filter((word) =>
        JSON.stringify(item ?? "")
          .toLowerCase()
          .includes(word),
      ).length,
  );
  const best = Math.max(...scores);
  // A word that no item shows is in the part of an output that was cut.
  const cut = own.findIndex(({ item }) => item?.type === "commandExecution" && item.outputId);
  return Math.max(0, best > 0 ? scores.indexOf(best) : cut);
}

/** Marks the words in `element` and brings the first into view, also once more of its text has arrived.
 * @param {Element} element @param {string} words @returns {() => void} what takes the marks off */
function mark(element, words) {
  const wanted = words.toLowerCase().split(/\s+/).filter(Boolean);
  const markAll = () => {
    const ranges = [];
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const text = texts.currentNode;
      for (const word of wanted) {
        const at = text.textContent?.toLowerCase().indexOf(word) ?? -1;
        if (at < 0) continue;
        const range = new Range();
        range.setStart(text, at);
        range.setEnd(text, at + word.length);
        ranges.push(range);
      }
    }
    CSS.highlights.set("found", new Highlight(...ranges));
    const box = ranges[0]?.startContainer.parentElement?.closest(".output");
    if (box)
      box.scrollTop +=
        ranges[0].getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
    return ranges.length > 0;
  };
  const arriving = new MutationObserver(markAll);
  arriving.observe(element, { subtree: true, childList: true, characterData: true });
  element.querySelectorAll("details:not(.receipt)").forEach((details) => details.setAttribute("open", ""));
  // The word may be in the middle of a long output, which is left out at first.
  if (!markAll()) /** @type {HTMLElement | null} */ (element.querySelector("button.link"))?.click();
  return () => {
    arriving.disconnect();
    CSS.highlights.delete("found");
  };
}

/** @param {{transcript: Transcript, sought?: Sought}} props */
export function Timeline({ transcript, sought }) {
  const { entries, earlier, turns } = useChanging(transcript);
  const pane = useRef(/** @type {HTMLElement | null} */ (null));
  const lastTop = useRef(0);
  const [isAway, setAway] = useState(false);
  const [found, setFound] = useState(/** @type {{at: number} | null} */ (null));
  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (pane.current);
    transcript.isAtEnd = !sought;
    const resizing = new ResizeObserver(
      () => transcript.isAtEnd && (element.scrollTop = element.scrollHeight),
    );
    [element, .../** @type {Iterable<Element>} */ (element.children)].forEach((child) =>
      resizing.observe(child),
    );
    return () => resizing.disconnect();
  }, []);
  useEffect(() => {
    if (sought && entries.length) find(transcript, sought).then((at) => setFound({ at }), complain);
  }, [sought?.turnId, sought?.words, entries.length > 0]);
  useEffect(() => {
    const element = found && sought && document.getElementById(sought.turnId)?.children[found.at];
    if (!element) return;
    transcript.isAtEnd = false;
    element.classList.add("found");
    element.scrollIntoView({ block: "center" });
    const unmark = mark(element, sought.words);
    return () => {
      element.classList.remove("found");
      unmark();
    };
  }, [found]);
  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (pane.current);
    if (transcript.isAtEnd) element.scrollTop = element.scrollHeight;
  });

  /** What is being read stays where it is, also at the very top, where browsers do not see to that. */
  const showEarlier = async () => {
    const element = /** @type {HTMLElement} */ (pane.current);
    const anchor = element.querySelector(".turn > *");
    const top = anchor?.getBoundingClientRect().top ?? 0;
    await transcript.loadEarlier();
    await new Promise(requestAnimationFrame);
    if (anchor?.isConnected) element.scrollTop += anchor.getBoundingClientRect().top - top;
  };

  const onScroll = () => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {HTMLElement} */ (pane.current);
    const isNear = scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
    transcript.isAtEnd = isNear || (transcript.isAtEnd && scrollTop >= lastTop.current);
    lastTop.current = scrollTop;
    setAway(!transcript.isAtEnd);
  };

  /** @type {Map<string, Entry[]>} */
  const byTurn = new Map();
  for (const entry of entries) {
    const id = entry.turnId || entry.id;
    if (!byTurn.get(id)?.push(entry)) byTurn.set(id, [entry]);
  }
  const sections = [...byTurn].map(([id, own]) => {
    const turn = turns.get(id);
    const ending = turn?.error
      ? `The turn failed: ${turn.error.message}`
      : turn?.status === "interrupted" && "The turn was interrupted.";
    const views = own.map((entry) => h(EntryView, { key: entry.id, entry, transcript }));
    return h("section", { key: id, id, class: "turn" }, views, ending && h("p", { class: "ending" }, ending));
  });
  return h(
    "section",
    { id: "timeline", class: "pane", tabIndex: 0, "aria-label": "Timeline", ref: pane, onScroll },
    h("button", { hidden: !earlier, onClick: () => showEarlier().catch(complain) }, "Show earlier"),
    h("div", {}, sections),
    h("button", { id: "latest", hidden: !isAway, onClick: () => transcript.goToEnd() }, "To the latest"),
  );
}
