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
  return Math.max(0, scores.indexOf(Math.max(...scores)));
}

/** @param {{transcript: Transcript, sought?: Sought}} props */
export function Timeline({ transcript, sought }) {
  const { entries, earlier, turns } = useChanging(transcript);
  const pane = useRef(/** @type {HTMLElement | null} */ (null));
  const lastTop = useRef(0);
  const [found, setFound] = useState(/** @type {{at: number} | null} */ (null));
  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (pane.current);
    transcript.isAtEnd = !sought;
    const resizing = new ResizeObserver(
      () => transcript.isAtEnd && (element.scrollTop = element.scrollHeight),
    );
    [element, .../** @type {Iterable<Element>} */ (element.children)].forEach((it) => resizing.observe(it));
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
    return () => element.classList.remove("found");
  }, [found]);
  const onScroll = () => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {HTMLElement} */ (pane.current);
    const isNear = scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
    transcript.isAtEnd = isNear || (transcript.isAtEnd && scrollTop >= lastTop.current);
    lastTop.current = scrollTop;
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
    h(
      "button",
      { hidden: !earlier, onClick: () => transcript.loadEarlier().catch(complain) },
      "Show earlier",
    ),
    h("div", {}, sections),
  );
}
