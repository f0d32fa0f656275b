// Strings become text nodes here, and nothing anywhere is parsed as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Partial<HTMLElementTagNameMap[Name]> | string} properties a string is the class
 * @param {...(Node | string | false | null | undefined)} children
 * @returns {HTMLElementTagNameMap[Name]}
 */
export function h(name, properties = {}, ...children) {
  const element = document.createElement(name);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** @param {string} id */
export const short = (id) => id.slice(-8);

/** Writes out what could reorder a line or hide in it. @param {string} text */
export const revealed = (text) =>
  text.replace(/[^\P{Cc}\n\t]|[^\P{Cf}\u200c\u200d]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/** @param {string} words empty takes the banner down */
export function announce(words) {
  Object.assign(byId("banner"), { textContent: words, hidden: !words });
}

/** @param {unknown} error */
export function complain(error) {
  announce(error instanceof Error ? error.message : String(error));
}

/** Replaces the children only if they differ, so that focus and selection stay.
 * @param {Element} parent @param {Node[]} children */
export function refill(parent, children) {
  const old = parent.childNodes;
  if (old.length === children.length && children.every((child, at) => child.isEqualNode(old[at]))) return;
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  parent.replaceChildren(...children);
  [...parent.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}
