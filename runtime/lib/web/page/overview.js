// Every thread that the page knows of, and all that waits, as the daemon pushes them.

import { link } from "./link.js";
import { Changing, complain } from "./state.js";

/** @import {Approval, Thread} from "./protocol.js" */

const PAGE = 50;

class Overview extends Changing {
  /** @type {Map<string, Thread>} */
  threads = new Map();
  /** @type {Approval[]} */
  inbox = [];
  /** @type {string | null | undefined} */
  nextCursor = null;
  /** It changes when a schedule does, and when anything may have been missed. */
  version = 0;
  /** The jobs that the daemon has chosen for the board. @type {string[] | null} */
  #onBoard = null;
  #isBoardStale = false;
  #isReadingBoard = false;

  start() {
    // The user's own edits can put a job in conflict, and nothing tells of those.
    window.addEventListener("focus", () => this.refreshBoard());
    link.greeters.add(() => this.#startAfresh().catch(complain));
    link.listeners.add((heard) => {
      if (heard.method === "thread/changes/missed") this.#startAfresh().catch(complain);
      if (heard.method === "thread/changed") this.#take(heard.params.threadId, heard.params.thread);
    });
  }

  async #startAfresh() {
    await link.call("thread/watch", {});
    await link.call("thread/list", { sortKey: "updated_at", limit: PAGE }, (page) => {
      this.threads = new Map(page.data.map((thread) => [thread.id, thread]));
      this.nextCursor = page.nextCursor;
      this.version += 1;
      this.changed();
    });
    await this.#readInbox();
    this.refreshBoard();
  }

  /** Many changes at once share one request. */
  async refreshBoard() {
    this.#isBoardStale = true;
    if (this.#isReadingBoard) return;
    this.#isReadingBoard = true;
    while (this.#isBoardStale) {
      this.#isBoardStale = false;
      const take = (/** @type {{data: Thread[]}} */ { data }) => {
        this.#onBoard = data.map((job) => job.id);
        this.add(data);
      };
      await link.call("job/board", {}, take).catch(complain);
    }
    this.#isReadingBoard = false;
  }

  board() {
    return this.#onBoard?.flatMap((id) => this.threads.get(id) ?? []);
  }

  needingPerson() {
    return this.board()?.filter((job) => job.attention === "needsPerson").length ?? 0;
  }

  /** @param {string} id @param {Thread | null | undefined} thread */
  #take(id, thread) {
    const waiting = (/** @type {Approval[]} */ all) => all.map((approval) => approval.approvalId).join();
    const own = thread?.pendingApprovals.filter((approval) => !approval.agentThreadId) ?? [];
    if (waiting(own) !== waiting(this.inbox.filter((approval) => approval.threadId === id)))
      this.#readInbox().catch(complain);
    const known = this.threads.get(id);
    const hasMoved = known?.job.standing !== thread?.job.standing || known?.archived !== thread?.archived;
    // A schedule's card shows how its run stands.
    if (hasMoved && thread?.runOf) this.version += 1;
    if (hasMoved && !thread?.parentThreadId) this.refreshBoard();
    if (thread && !thread.isSchedule) this.threads.set(id, thread);
    else this.version += Number(!this.threads.delete(id));
    this.changed();
  }

  /** Whoever needs a person is in the list, however old. */
  async #readInbox() {
    await link.call("approval/list", {}, ({ data }) => {
      this.inbox = data.toSorted((one, other) => one.startedAtMs - other.startedAtMs);
      this.changed();
    });
    for (const { threadId } of this.inbox) await this.find((await this.find(threadId)).sessionId);
  }

  /** @param {Thread[]} threads */
  add(threads) {
    threads.forEach((thread) => this.threads.set(thread.id, thread));
    this.changed();
  }

  /** @param {string} threadId */
  async find(threadId) {
    const known = this.threads.get(threadId);
    return known ?? (await link.call("thread/read", { threadId }, ({ thread }) => this.add([thread]))).thread;
  }

  async more() {
    await link.call(
      "thread/list",
      { sortKey: "updated_at", limit: PAGE, cursor: this.nextCursor },
      (page) => {
        this.nextCursor = page.nextCursor;
        this.add(page.data);
      },
    );
  }

  /** Those that need a person first, and then the latest. */
  roots() {
    const rank = (/** @type {Thread} */ thread) => Number(thread.attention === "needsPerson");
    const isListed = (/** @type {Thread} */ thread) =>
      !thread.parentThreadId && !thread.archived && (!thread.runOf || this.#onBoard?.includes(thread.id));
    const roots = [...this.threads.values()].filter(isListed);
    return roots.sort((one, other) => rank(other) - rank(one) || other.updatedAt - one.updatedAt);
  }

  /** @param {string} root */
  tree(root) {
    return [...this.threads.values()].filter((thread) => thread.sessionId === root);
  }
}

export const overview = new Overview();
