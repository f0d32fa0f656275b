// One thread's items: the latest page first, earlier ones on demand, and live ones by cursor.

import { link } from "./link.js";
import { Changing, complain } from "./state.js";

/** @import {Delta, Item, Turn} from "./protocol.js" */
/** @import {Notification} from "./link.js" */
/** An item with the text that has streamed into it, or else a warning.
 * @typedef {{id: string, turnId: string, item?: Item, warning?: string, streamed: string, bytes: number}} Entry */

const PAGE = 100;
/** Past this many, a timeline that is scrolled to its end starts again from the latest page. */
const MAX_ENTRIES = 1500;
const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

export class Transcript extends Changing {
  /** @type {Entry[]} */
  entries = [];
  /** @type {Map<string, Turn>} */
  turns = new Map();
  /** @type {string | null | undefined} */
  earlier = null;
  folder = "";
  isAtEnd = true;
  /** @type {string | null | undefined} `undefined` before the first page */
  #earlierTurns = undefined;
  /** @type {Notification[] | null} those that wait for the first page */
  #held = null;
  /** @type {number | null} */
  #seq = null;

  /** @param {string} threadId */
  constructor(threadId) {
    super();
    this.threadId = threadId;
  }

  /** @returns {() => void} what ends it */
  follow() {
    const { threadId } = this;
    const listener = (/** @type {Notification} */ heard) =>
      heard.params.threadId === threadId && this.#take(heard);
    const greeter = () =>
      this.#seq !== null && link.call("thread/resume", { threadId, afterSeq: this.#seq }).catch(complain);
    link.listeners.add(listener);
    link.greeters.add(greeter);
    this.#open().catch(complain);
    return () => {
      link.listeners.delete(listener);
      link.greeters.delete(greeter);
      link.call("thread/unsubscribe", { threadId }).catch(complain);
    };
  }

  async #open() {
    this.#seq = null;
    await link.call(
      "thread/resume",
      { threadId: this.threadId, excludeTurns: true },
      ({ lastSeq, thread }) => {
        this.#seq = lastSeq;
        this.#held = [];
        this.#earlierTurns = undefined;
        Object.assign(this, { entries: [], turns: new Map(), earlier: null, folder: thread.cwd });
      },
    );
    await this.loadEarlier();
    const held = this.#held ?? [];
    this.#held = null;
    held.forEach((heard) => this.#take(heard));
  }

  goToEnd() {
    this.isAtEnd = true;
    this.changed();
  }

  async loadEarlier() {
    const query = { threadId: this.threadId, asOf: this.#seq, limit: PAGE, sortDirection: "desc" };
    const page = await link.call("thread/items/list", { ...query, cursor: this.earlier });
    const oldest = page.data.at(-1)?.turnId;
    while (oldest && !this.turns.has(oldest) && this.#earlierTurns !== null) {
      const turns = await link.call("thread/turns/list", {
        ...query,
        itemsView: "notLoaded",
        cursor: this.#earlierTurns,
      });
      turns.data.forEach((turn) => this.turns.set(turn.id, turn));
      this.#earlierTurns = turns.nextCursor ?? null;
    }
    const known = new Set(this.entries.map((entry) => entry.id));
    const fresh = page.data.filter(({ item }) => !known.has(item.id)).reverse();
    this.entries.unshift(
      ...fresh.map(({ turnId, item }) => ({ id: item.id, turnId, item, streamed: "", bytes: 0 })),
    );
    this.earlier = page.nextCursor;
    this.changed();
  }

  /** Entries are replaced and never changed, so a view can tell which to draw again. @param {Entry} entry */
  #put(entry) {
    const at = this.entries.findLastIndex(({ id }) => id === entry.id);
    this.entries[at < 0 ? this.entries.length : at] = entry;
  }

  /** After a reconnection an open item's text comes again from its start. @param {Delta} delta */
  #grow({ itemId, offset, delta }) {
    const [entry, bytes] = [this.entries.findLast(({ id }) => id === itemId), encoder.encode(delta)];
    if (!entry || offset + bytes.length <= entry.bytes) return;
    const more = decoder.decode(bytes.subarray(Math.max(0, entry.bytes - offset)));
    this.#put({ ...entry, streamed: entry.streamed + more, bytes: offset + bytes.length });
  }

  /** @param {Notification} heard */
  #take(heard) {
    if (this.#held) return void this.#held.push(heard);
    if (this.#seq === null || (heard.params.seq ?? Infinity) <= this.#seq) return;
    this.#seq = heard.params.seq ?? this.#seq;
    const blank = {
      id: `warning ${this.entries.length}`,
      turnId: heard.params.turnId ?? "",
      streamed: "",
      bytes: 0,
    };
    switch (heard.method) {
      case "item/started":
      case "item/completed":
        this.#put({ ...blank, id: heard.params.item.id, item: heard.params.item });
        if (this.isAtEnd && this.entries.length > MAX_ENTRIES) this.#open().catch(complain);
        break;
      case "item/agentMessage/delta":
      case "item/reasoning/summaryTextDelta":
      case "item/commandExecution/outputDelta":
        this.#grow(heard.params);
        break;
      case "turn/completed":
        this.turns.set(heard.params.turn.id, heard.params.turn);
        break;
      case "warning":
        this.#put({ ...blank, warning: heard.params.message });
        break;
      case "error":
        this.#put({ ...blank, warning: heard.params.error.message });
        break;
      case "thread/reverted":
        return void this.#open().catch(complain);
      default:
        return;
    }
    this.changed();
  }
}
