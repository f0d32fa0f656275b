// What views share: things that change, and replies that follow them.

import { h, useEffect, useLayoutEffect, useReducer, useState } from "./libraries.js";
import { link } from "./link.js";

/** @import {Protocol} from "./protocol.js" */

export class Changing {
  /** @type {Set<() => void>} */
  watchers = new Set();

  changed() {
    this.watchers.forEach((watcher) => watcher());
  }
}

/** Draws the view again whenever `thing` changes. @template {Changing} T @param {T} thing */
export function useChanging(thing) {
  const [, advance] = useReducer((/** @type {number} */ count) => count + 1, 0);
  useLayoutEffect(() => {
    const watcher = () => advance(undefined);
    thing.watchers.add(watcher);
    return () => void thing.watchers.delete(watcher);
  }, [thing]);
  return thing;
}

/** The link's trouble stands apart, so that its end does not take down word of what was not sent. */
export const banner = Object.assign(new Changing(), { words: "", trouble: "" });

/** @param {string} trouble */
export function showTrouble(trouble) {
  banner.trouble = trouble;
  banner.changed();
}

/** @param {string} words empty takes the banner down */
export function announce(words) {
  banner.words = words;
  banner.changed();
}

/** @param {unknown} error */
export const complain = (error) => announce(error instanceof Error ? error.message : String(error));

/** @param {{label: string, act: () => Promise<unknown>}} props */
function Action({ label, act }) {
  const [isBusy, setBusy] = useState(false);
  const onClick = async (/** @type {MouseEvent} */ event) => {
    if (event.detail > 1) return;
    setBusy(true);
    await act().catch(complain);
    setBusy(false);
  };
  return h("button", { type: "button", disabled: isBusy, onClick }, label);
}

/** The second click of a double click is ignored, since another button may have come under it.
 * @param {string} label @param {() => Promise<unknown>} act */
export const action = (label, act) => h(Action, { key: label, label, act });

/** The reply to a request, which is made again when `version` changes.
 * @template {import("./link.js").Method} M @param {M} method
 * @param {Protocol["methods"][M] | null} params @param {unknown} [version] */
export function useReply(method, params, version) {
  const key = JSON.stringify(params);
  const [known, setKnown] = useState(
    /** @type {{key: string, reply: Protocol["replies"][M]} | null} */ (null),
  );
  useEffect(() => {
    let isWanted = true;
    if (params) link.call(method, params).then((reply) => isWanted && setKnown({ key, reply }), complain);
    return () => void (isWanted = false);
  }, [key, version]);
  return known?.key === key ? known.reply : undefined;
}

/** A page that is not served securely has no `randomUUID`. */
export const freshKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
