// The panel is HTML from the server. A control's `data-change` is what it asks for.
import { all, one, source } from "hepatree/dom.js";
import { state } from "hepatree/state.js";

/** The field whose text has changed since it was last sent. @type {Node | null} */
let typing = null;

/** @param {HTMLInputElement} input */
function valueIn(input) {
  if (input.type !== "number") return input.value;
  // What a browser cannot read as a number must be refused, and not taken as empty.
  return input.validity.badInput ? "?" : input.value === "" ? null : input.valueAsNumber;
}

/** @param {(change: object) => void} send */
export function followForms(send) {
  /** @param {HTMLElement} control @param {object} [values] */
  const submit = (control, values) => {
    const selection = control.dataset.can && { thing: state.selected };
    send({ ...JSON.parse(control.dataset.change ?? ""), ...selection, ...values });
  };
  document.addEventListener("click", (event) => {
    const button = source(event, "button[data-change]");
    if (button) submit(button);
  });
  document.addEventListener("input", (event) => {
    typing = source(event, "input");
  });
  document.addEventListener("change", (event) => {
    typing = null;
    const control = /** @type {HTMLInputElement | null} */ (source(event, "[data-change]"));
    if (!control) return;
    const fields = /** @type {HTMLInputElement[]} */ (all("input", control));
    const named = Object.fromEntries(fields.map((field) => [field.name, valueIn(field)]));
    submit(control, fields.length ? named : { value: valueIn(control) });
    if (control.dataset.can) control.value = "?";
  });
  document.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || source(event, "input[type=text], input[type=number]")) return;
    const kind = { z: event.shiftKey ? "redo" : "undo", y: "redo" }[event.key.toLowerCase()];
    if (kind) one(`#${kind}`).click();
    if (kind) event.preventDefault();
  });
}

/** Replace a part of the page. The control that has the focus keeps it.
 * @param {string} id @param {string} html The server has escaped every value in it. */
export function replace(id, html) {
  const [part, focused] = [one(`#${id}`), /** @type {HTMLElement} */ (document.activeElement)];
  const fresh = Object.assign(document.createElement("div"), { innerHTML: html });
  // A field that is being typed in would lose its text, so its section stays until the next answer.
  const busy = focused === typing && part.contains(focused) ? focused.closest("section") : null;
  const sections = [...fresh.children];
  const at = sections.findIndex((section) => section.id === busy?.id);
  if (busy && at >= 0) {
    for (const old of [...part.children]) if (old !== busy) old.remove();
    busy.before(...sections.slice(0, at));
    busy.after(...sections.slice(at + 1));
    return;
  }
  part.replaceChildren(...sections);
  if (focused.id && !focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
}
