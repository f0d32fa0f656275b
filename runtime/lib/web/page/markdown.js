import { h } from "./dom.js";
import { post } from "./link.js";

const MAX_DEPTH = 64;
const PAUSE_MS = 100;

/** @param {any[]} steps as the server outlines them */
function build(steps) {
  const open = [h("div")];
  for (const step of steps) {
    const parent = open[Math.min(open.length - 1, MAX_DEPTH)];
    if (step === null) open.pop();
    else if (typeof step === "string") parent.append(step);
    else open.push(parent.appendChild(h(step[0], step[1])));
  }
  return open[0];
}

/** Text that may grow. It shows as it is until the server has outlined it. */
export class Markdown {
  element = h("div", "markdown plain");
  #text = "";
  #busy = false;

  /** @param {string} text */
  set(text) {
    this.#text = text;
    if (this.element.classList.contains("plain")) this.element.textContent = text;
    if (!this.#busy && text) this.#render();
  }

  async #render() {
    this.#busy = true;
    for (let shown = ""; shown !== this.#text; await new Promise((wake) => setTimeout(wake, PAUSE_MS))) {
      shown = this.#text;
      const steps = await post("/markdown", shown)
        .then((reply) => reply.json())
        .catch(() => null);
      this.element.classList.toggle("plain", !steps);
      this.element.replaceChildren(steps ? build(steps) : this.#text);
    }
    this.#busy = false;
  }
}
