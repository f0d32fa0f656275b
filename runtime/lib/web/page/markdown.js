import { h, useEffect, useRef, useState } from "./libraries.js";
import { post } from "./link.js";

/** @import {ComponentChild} from "preact" */
/** @typedef {string | [string, object?] | null} Step */

const MAX_DEPTH = 64;
const PAUSE_MS = 100;

/** @param {Step[]} steps as the server outlines them */
function build(steps) {
  /** @type {{name: string, attributes?: object, children: ComponentChild[]}[]} */
  const open = [{ name: "div", children: [] }];
  for (const step of steps) {
    if (typeof step === "string") open.at(-1)?.children.push(step);
    else if (step) open.push({ name: step[0], attributes: step[1], children: [] });
    else {
      const { name, attributes = {}, children } = /** @type {typeof open[0]} */ (open.pop());
      open
        .at(-1)
        ?.children.push(...(open.length > MAX_DEPTH ? children : [h(name, attributes, ...children)]));
    }
  }
  return open[0].children;
}

/** Text that may grow. It shows as it is until the server has outlined it. @param {{text: string}} props */
export function Markdown({ text }) {
  const [steps, setSteps] = useState(/** @type {Step[] | null} */ (null));
  const work = useRef({ text, isBusy: false }).current;
  work.text = text;
  const outline = async () => {
    work.isBusy = true;
    for (let shown = ""; shown !== work.text; await new Promise((wake) => setTimeout(wake, PAUSE_MS))) {
      shown = work.text;
      setSteps(
        await post("markdown", shown)
          .then((reply) => reply.json())
          .catch(() => null),
      );
    }
    work.isBusy = false;
  };
  useEffect(() => void (work.isBusy || outline()), [text]);
  return h("div", { class: steps ? "markdown" : "markdown plain" }, steps ? build(steps) : text);
}
