// Builds and updates the page. Names of keys and nodes are other people's text, so all goes in as text nodes.

/** @typedef {Node | string} Content */

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @type {(tag: string, className: string, ...children: Content[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const e = Object.assign(document.createElement(tag), { className });
  e.append(...children);
  return e;
}

/** @type {(content: Content, className?: string) => HTMLElement} */
export const cell = (content, className = "") => element("td", className, content);
/** @type {(text: string) => HTMLElement} */
export const number = text => cell(text, "n");

/**
 * A row is followed from one update to the next by its key.
 * @type {(key: string, ...cells: HTMLElement[]) => HTMLElement}
 */
export function row(key, ...cells) {
  const tr = element("tr", "", ...cells);
  tr.dataset.key = key;
  return tr;
}

/** @param {Node} node */
const keyOf = node => (node instanceof HTMLElement ? `${node.tagName} ${node.dataset.key ?? ""}` : node.nodeName);

/**
 * Gives parent these children, but touches only what differs. So a selection outlasts it.
 * @param {Node} parent
 * @param {Content[]} children
 */
export function update(parent, children) {
  const wanted = children.map(child => (typeof child === "string" ? new Text(child) : child));
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const next = wanted.map(fresh => {
    const old = unused.get(keyOf(fresh))?.shift();
    if (old) copy(fresh, old);
    return old ?? fresh;
  });
  for (const left of [...unused.values()].flat()) left.remove();
  let place = parent.firstChild;
  for (const node of next) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @type {(from: Node, to: Node) => void} */
function copy(from, to) {
  if (from.isEqualNode(to)) return;
  if (from instanceof HTMLElement && to instanceof HTMLElement) {
    Object.assign(to, { className: from.className, title: from.title });
    Object.assign(to.dataset, from.dataset);
    to.style.cssText = from.style.cssText;
    update(to, [...from.childNodes]);
  } else {
    to.nodeValue = from.nodeValue;
  }
}

/** @type {(id: string, ...children: Content[]) => void} */
export const show = (id, ...children) => update(byId(id), children);

/**
 * Fills the body of a table. Each cell learns its column's heading, which a narrow screen shows beside it.
 * @type {(id: string, rows: HTMLElement[], whenEmpty?: string) => void}
 */
export function fill(id, rows, whenEmpty = "") {
  const headings = [...(byId(id).parentElement?.querySelectorAll("th") ?? [])].map(th => th.textContent);
  for (const tr of rows) tr.querySelectorAll("td").forEach((td, i) => (td.dataset.label = headings[i]));
  const nothing = Object.assign(cell(whenEmpty, "faint wide"), { colSpan: headings.length });
  update(byId(id), rows.length ? rows : [row("nothing", nothing)]);
}
