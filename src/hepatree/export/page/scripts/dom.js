// Finding the page's elements, with their types.

/** @template {Element} [E=HTMLElement] @param {string} selector @param {ParentNode} [within] @returns {E} */
export function one(selector, within = document) {
  return /** @type {E} */ (within.querySelector(selector));
}

/** @template {Element} [E=HTMLElement] @param {string} selector @param {ParentNode} [within] @returns {E[]} */
export function all(selector, within = document) {
  return /** @type {E[]} */ ([...within.querySelectorAll(selector)]);
}

/** The element that an event came from, or its nearest parent that matches.
 * @param {Event} event @param {string} selector @returns {HTMLElement | null} */
export function source(event, selector) {
  return /** @type {Element} */ (event.target).closest?.(selector);
}

/** On a phone a table's rows are stacked, and each cell shows its heading. */
export function headCells() {
  for (const table of /** @type {HTMLTableElement[]} */ (all("table.stacks"))) {
    const [head, ...rows] = table.rows;
    for (const row of rows) {
      for (const cell of row.cells) cell.dataset.heading = head.cells[cell.cellIndex].textContent;
    }
  }
}
