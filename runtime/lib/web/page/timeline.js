// One thread's items: the latest page first, earlier ones on demand, and live ones by cursor.

import { card } from "./approvals.js";
import { byId, complain, h } from "./dom.js";
import { view, workspace } from "./items.js";

const PAGE = 100;
/** Past this many, a timeline that is scrolled to its end starts again from the latest page. */
const MAX_ITEMS = 1500;

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

export class Timeline {
  /** @type {Map<string, import("./items.js").View & {bytes: number}>} */
  #views = new Map();
  /** @type {Map<string, HTMLElement>} */
  #turns = new Map();
  /** @type {[string, any][] | null} notifications that wait for the first page */
  #held = null;
  /** @type {number | null} */
  #seq = null;
  #cursors = { items: null, turns: null, moreTurns: true };
  /** @type {Map<string, any>} */
  #turnEnds = new Map();
  #earlier = h(
    "button",
    { hidden: true, onclick: () => this.#loadEarlier().catch(complain) },
    "Show earlier",
  );
  #list = h("div");
  #atEnd = true;
  #resizing = new ResizeObserver(
    () => this.#atEnd && (byId("timeline").scrollTop = byId("timeline").scrollHeight),
  );

  /** @param {import("./link.js").Link} link @param {string} threadId @param {() => void} restart */
  constructor(link, threadId, restart) {
    this.link = link;
    this.threadId = threadId;
    this.restart = restart;
    const pane = byId("timeline");
    pane.replaceChildren(this.#earlier, this.#list);
    let top = 0;
    pane.onscroll = () => {
      const near = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
      [this.#atEnd, top] = [near || (this.#atEnd && pane.scrollTop >= top), pane.scrollTop];
    };
    [this.#list, pane].forEach((element) => this.#resizing.observe(element));
    byId("approvals").replaceChildren();
  }

  async open() {
    await this.link.call(
      "thread/resume",
      { threadId: this.threadId, excludeTurns: true },
      ({ lastSeq, thread }) => {
        [this.#seq, this.#held, workspace.folder] = [lastSeq, [], thread.cwd];
        thread.pendingApprovals.forEach((/** @type {any} */ approval) => this.#ask(approval));
      },
    );
    await this.#loadEarlier();
    const held = this.#held ?? [];
    this.#held = null;
    held.forEach(([method, params]) => this.take(method, params));
  }

  async resume() {
    if (this.#seq !== null)
      await this.link.call("thread/resume", { threadId: this.threadId, afterSeq: this.#seq });
  }

  close() {
    [this.#seq, this.#held] = [null, null];
    this.#resizing.disconnect();
    this.link.call("thread/unsubscribe", { threadId: this.threadId }).catch(complain);
  }

  async #loadEarlier() {
    const query = { threadId: this.threadId, asOf: this.#seq, limit: PAGE, sortDirection: "desc" };
    const page = await this.link.call("thread/items/list", { ...query, cursor: this.#cursors.items });
    while (page.data.length && !this.#turnEnds.has(page.data.at(-1).turnId) && this.#cursors.moreTurns) {
      const turns = await this.link.call("thread/turns/list", {
        ...query,
        itemsView: "notLoaded",
        cursor: this.#cursors.turns,
      });
      turns.data.forEach((/** @type {any} */ turn) => this.#turnEnds.set(turn.id, turn));
      Object.assign(this.#cursors, { turns: turns.nextCursor, moreTurns: turns.nextCursor !== null });
    }
    for (const { turnId, item } of page.data)
      if (!this.#views.has(item.id)) this.#put(turnId, item, "prepend");
    [this.#cursors.items, this.#earlier.hidden] = [page.nextCursor, page.nextCursor === null];
  }

  /** @param {string} turnId @param {"append" | "prepend"} side */
  #turn(turnId, side) {
    let section = this.#turns.get(turnId);
    if (!section) {
      this.#turns.set(turnId, (section = h("section", "turn")));
      this.#list[side](section);
      if (side === "prepend") this.#end(this.#turnEnds.get(turnId));
    }
    return section;
  }

  /** @param {any} turn */
  #end(turn) {
    const words = turn?.error
      ? `The turn failed: ${turn.error.message}`
      : turn?.status === "interrupted" && "The turn was interrupted.";
    if (words) this.#turn(turn.id, "append").append(h("p", "ending", words));
  }

  /** @param {string} turnId @param {any} item @param {"append" | "prepend"} side */
  #put(turnId, item, side) {
    const [old, fresh] = [this.#views.get(item.id), view(item)];
    if (old) old.element.replaceWith(fresh.element);
    else this.#turn(turnId, side)[side](fresh.element);
    this.#views.set(item.id, { ...fresh, bytes: 0 });
  }

  /** @param {any} approval */
  #ask(approval) {
    if (!byId(approval.approvalId)) byId("approvals").append(card(this.link, approval));
  }

  /** After a reconnection an open item's text comes again from its start. @param {any} params */
  #grow({ itemId, offset, delta }) {
    const [shown, bytes] = [this.#views.get(itemId), encoder.encode(delta)];
    if (!shown || offset + bytes.length <= shown.bytes) return;
    shown.grow?.(decoder.decode(bytes.subarray(Math.max(0, shown.bytes - offset))));
    shown.bytes = offset + bytes.length;
  }

  /** @param {string} method @param {any} params */
  take(method, params) {
    if (this.#held) return void this.#held.push([method, params]);
    if (this.#seq === null || params.seq <= this.#seq) return;
    this.#seq = params.seq ?? this.#seq;
    if (params.delta !== undefined) return this.#grow(params);
    switch (method) {
      case "item/started":
      case "item/completed":
        this.#put(params.turnId, params.item, "append");
        return void (this.#atEnd && this.#views.size > MAX_ITEMS && this.restart());
      case "turn/completed":
        return this.#end(params.turn);
      case "approval/requested":
        return this.#ask(params);
      case "approval/resolved":
        return byId(params.approvalId)?.remove();
      case "thread/reverted":
        return this.restart();
      case "warning":
      case "error":
        (params.turnId ? this.#turn(params.turnId, "append") : this.#list).append(
          h("p", "warning", params.message ?? params.error.message),
        );
    }
  }
}
