// The connection to the daemon, made again whenever it breaks.

/** @import {Protocol} from "./protocol.js" */
/** @typedef {keyof Protocol["methods"]} Method */
/** @typedef {Protocol["notifications"]} Notification */
/** @typedef {{result?: any, error?: {code?: number, message: string}}} Reply */

const RETRY_MS = 500;
const OVERLOADED = -32001;
const OUT_OF_REACH = "The daemon is out of reach";

const offered = new URLSearchParams(location.hash.slice(1)).get("token");
if (offered) {
  localStorage.setItem("token", offered);
  history.replaceState(null, "", location.pathname);
}
const token = localStorage.getItem("token") ?? "";

/** @param {string} path @param {string} body */
export const post = (path, body) =>
  fetch(path, { method: "POST", body, headers: { Authorization: `Bearer ${token}` } });

class Link {
  /** @type {Set<(notification: Notification) => void>} */
  listeners = new Set();
  /** @type {Set<() => void>} told of each new connection */
  greeters = new Set();
  /** @type {(words: string) => void} */
  onTrouble = () => {};
  /** Told when a person's decision goes out, so that word of an earlier failure can come down. */
  onAct = () => {};
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<number, {frame: string, repeats: boolean, settle: (reply: Reply) => void}>} */
  #unanswered = new Map();
  #lastId = 0;

  connect() {
    const address = new URL("socket", location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = new WebSocket(address, ["selvedge", `bearer.${token}`]);
    const params = { capabilities: { dynamicTools: false } };
    socket.onopen = () => socket.send(JSON.stringify({ id: 0, method: "initialize", params }));
    socket.onmessage = ({ data }) => this.#take(socket, JSON.parse(data));
    socket.onclose = () => this.#lose();
  }

  async #lose() {
    this.#socket = null;
    for (const [id, { repeats }] of this.#unanswered) {
      if (!repeats) this.#settle(id, { error: { message: `${OUT_OF_REACH}; that may not have arrived.` } });
    }
    this.onTrouble(`${OUT_OF_REACH}. Nothing is lost; reconnecting…`);
    if ((await post("markdown", "").catch(() => null))?.status === 401) {
      this.onTrouble("This page needs its token. Open the address that selvedge web printed.");
    } else {
      setTimeout(() => this.connect(), RETRY_MS);
    }
  }

  /** @param {number} id @param {Reply} reply */
  #settle(id, reply) {
    this.#unanswered.get(id)?.settle(reply);
    this.#unanswered.delete(id);
  }

  /** @param {WebSocket} socket @param {Reply & {id?: number, method?: string}} frame */
  #take(socket, frame) {
    if (frame.id === undefined) {
      this.listeners.forEach((listener) => listener(/** @type {Notification} */ (frame)));
    } else if (frame.id === 0) {
      const [earlier, { configError }] = [[...this.#unanswered.values()], frame.result];
      this.#socket = socket;
      this.onTrouble(configError ? `The last good configuration is in force. ${configError}` : "");
      this.greeters.forEach((greeter) => greeter());
      earlier.forEach((request) => socket.send(request.frame));
    } else if (frame.error?.code === OVERLOADED) {
      const request = this.#unanswered.get(frame.id);
      setTimeout(() => request && socket.send(request.frame), RETRY_MS);
    } else if (!frame.method) {
      this.#settle(frame.id, frame);
    }
  }

  /** Sent until it has a reply, so it must be safe to repeat. `then` runs before any later notification.
   * @template {Method} M @param {M} method @param {Protocol["methods"][M]} params
   * @param {(result: Protocol["replies"][M]) => void} [then] @returns {Promise<Protocol["replies"][M]>} */
  call(method, params, then, repeats = true) {
    return new Promise((resolve, reject) => {
      const frame = JSON.stringify({ id: ++this.#lastId, method, params });
      const settle = (/** @type {Reply} */ { error, result }) => {
        if (error) return reject(new Error(error.message));
        then?.(result);
        resolve(result);
      };
      this.#unanswered.set(this.#lastId, { frame, repeats, settle });
      this.#socket?.send(frame);
    });
  }

  /** For what a person decides. It is sent now or never, since later it may no longer be meant.
   * @template {Method} M @param {M} method @param {Protocol["methods"][M]} params */
  async act(method, params) {
    if (!this.#socket) throw new Error(`${OUT_OF_REACH}, so that was not sent.`);
    this.onAct();
    return this.call(method, params, undefined, false);
  }
}

export const link = new Link();
