// The toolbar, the legend and the selection's card. Each shows the state, and none holds any of its own.
/** @import * as T from "hepatree/types" */
import { picking } from "hepatree/colours.js";
import { all, one, source } from "hepatree/dom.js";
import { state, update, watch } from "hepatree/state.js";
import { THREE } from "three.js";

/** Level and width by name. Two follow the liver's own median. @returns {Record<string, [number, number]>} */
export function windows() {
  const liver = Math.round(state.scene.liver_hu ?? 100);
  return { liver: [liver - 15, 260], soft: [50, 400], veins: [liver + 40, 200], bone: [400, 1800] };
}

/** @param {string} selector @returns {HTMLInputElement[]} */
const inputs = (selector) => all(selector);

function showControls() {
  const { scene, plan } = state;
  for (const input of inputs("[name=tool]")) input.checked = input.value === state.tool;
  for (const input of inputs("[name=regions]")) input.checked = input.value === state.regions;
  one("[data-choice=resection]").hidden = !plan;
  one("[data-choice=segments]").hidden = !scene.segments;
  const named = Object.entries(windows()).find(([, values]) => String(values) === String(state.window));
  inputs("#window")[0].value = named?.[0] ?? "own";
  inputs("#opacity")[0].value = String(state.opacity);
  inputs("#bare")[0].checked = state.bare;
  const planned =
    state.regions === "resection" && plan ? [...plan.meshes.map(({ key }) => key), "divided"] : [];
  const layers = [...scene.meshes.map(({ key }) => key), ...planned];
  for (const label of all("[data-layer]")) {
    label.hidden = !layers.includes(label.dataset.layer ?? "");
    /** @type {HTMLInputElement} */ (one("input", label)).checked = !state.hidden.has(
      label.dataset.layer ?? "",
    );
  }
}

function showSelection() {
  const { title, facts } = state.scene.things[state.selected];
  /** @param {string} tag @param {string} textContent */
  const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const hint = make(
    "dt",
    "Pick a vessel, lesion or segment in any picture. The wheel steps through slices; with Ctrl it zooms.",
  );
  one("#selection h2").textContent = title || "Nothing selected";
  const entries = facts.flatMap(([name, value]) => [make("dt", name), make("dd", value)]);
  one("#selection dl").replaceChildren(...(title ? entries : [hint]));
  one("#narrow").hidden = state.picked === state.selected;
}

/** @param {() => void} reset */
export function startControls(reset) {
  for (const input of inputs("[name=tool], [name=regions]")) {
    input.onchange = () => update({ [input.name]: input.value });
  }
  const [preset, opacity, bare] = inputs("#window, #opacity, #bare");
  preset.onchange = () => update({ window: windows()[preset.value] });
  opacity.oninput = () => update({ opacity: opacity.valueAsNumber });
  bare.onchange = () => update({ bare: bare.checked });
  for (const label of all("[data-layer]")) {
    label.onchange = () =>
      update({ hidden: state.hidden.symmetricDifference(new Set([label.dataset.layer ?? ""])) });
  }
  one("#reset").onclick = reset;
  one("#narrow").onclick = () => update({ selected: state.picked });

  document.addEventListener("click", (event) => {
    const link = source(event, "[data-pick]");
    if (!link) return;
    const thing = Number(link.dataset.pick);
    const place = state.scene.things[thing].at_mm;
    update({ selected: thing, picked: thing, cursor: place ? new THREE.Vector3(...place) : state.cursor });
    one(".stage").scrollIntoView({ block: "nearest" });
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") update({ ...picking(0), tool: "pick" });
    const isTyping = source(event, "select, input[type=text]") || event.ctrlKey || event.metaKey;
    if (event.key === "h" && !event.repeat && !isTyping) update({ bare: true });
  });
  document.addEventListener("keyup", (event) => event.key === "h" && update({ bare: false }));

  watch(["scene", "plan", "tool", "regions", "window", "opacity", "bare", "hidden"], showControls);
  watch(["scene", "selected"], showSelection);
  addEventListener("pageshow", showControls);
}
