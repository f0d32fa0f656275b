// The connection to the daemon, made again whenever it breaks.

import { announce } from "./dom.js";

const RETRY_MS = 500;
const OVERLOADED = -32001;

const offered = new URLSearchParams(location.hash.slice(1)).get("token");
if (offered) {
  localStorage.setItem("token", offered);
  history.replaceState(null, "", "/");
}
const token = localStorage.getItem("token") ?? "";

/** @param {string} path @param {string} body */
export const post = (path, body) =>
  fetch(path, { method: "POST", body, headers: { Authorization: `Bearer ${token}` } });

export class Link {
  /** @type {(method: string, params: any) => void} */
  onNotification = () => {};
  onReconnect = () => {};
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<number, {frame: string, settle: (reply: any) => void}>} */
  #unanswered = new Map();
  #lastId = 0;
  #broken = false;

  connect() {
    const socket = new WebSocket(`ws://${location.host}/socket`, ["selvedge", `bearer.${token}`]);
    socket.onopen = () => {
      const params = {
        clientInfo: { name: "selvedge-web", version: "1" },
        capabilities: { dynamicTools: false },
      };
      socket.send(JSON.stringify({ id: 0, method: "initialize", params }));
    };
    socket.onmessage = ({ data }) => this.#take(socket, JSON.parse(data));
    socket.onclose = async () => {
      [this.#socket, this.#broken] = [null, true];
      announce("The daemon is out of reach. Nothing is lost; reconnecting…");
      if ((await post("/markdown", "").catch(() => null))?.status === 401) {
        announce("This page needs its token. Open the address that selvedge web printed.");
      } else {
        setTimeout(() => this.connect(), RETRY_MS);
      }
    };
  }

  /** @param {WebSocket} socket @param {any} frame */
  #take(socket, frame) {
    if (frame.method) {
      if (frame.id === undefined) this.onNotification(frame.method, frame.params);
    } else if (frame.id === 0) {
      this.#socket = socket;
      announce(
        frame.result.configError
          ? `The last good configuration is in force. ${frame.result.configError}`
          : "",
      );
      const earlier = [...this.#unanswered.values()];
      if (this.#broken) this.onReconnect();
      earlier.forEach((request) => socket.send(request.frame));
    } else if (frame.error?.code === OVERLOADED) {
      const request = this.#unanswered.get(frame.id);
      setTimeout(() => request && socket.send(request.frame), RETRY_MS);
    } else {
      this.#unanswered.get(frame.id)?.settle(frame);
      this.#unanswered.delete(frame.id);
    }
  }

  /** Sent until it has a reply, so it must be safe to repeat. `then` runs before any later notification.
   * @param {string} method @param {object} params @param {(result: any) => void} [then] @returns {Promise<any>} */
  call(method, params, then) {
    return new Promise((resolve, reject) => {
      const frame = JSON.stringify({ id: ++this.#lastId, method, params });
      const settle = (/** @type {any} */ { error, result }) => {
        if (error) return reject(new Error(error.message));
        then?.(result);
        resolve(result);
      };
      this.#unanswered.set(this.#lastId, { frame, settle });
      this.#socket?.send(frame);
    });
  }
}
