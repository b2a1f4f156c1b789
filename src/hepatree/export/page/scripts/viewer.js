// Puts the views and their controls together.
/** @import * as T from "hepatree/types" */
import { startControls, windows } from "hepatree/controls.js";
import { ModelView } from "hepatree/model.js";
import { SliceView } from "hepatree/slice.js";
import { state, update } from "hepatree/state.js";
import { THREE } from "three.js";

/** How a case is first shown: through its largest lesion, or else the liver's middle. @returns {Partial<T.State>} */
function firstLook() {
  const { scene, plan } = state;
  const [low, high] = scene.bounds_mm.map((corner) => new THREE.Vector3(...corner));
  const lesion = scene.things.find(({ kind }) => kind === "lesion")?.at_mm;
  return {
    cursor: lesion ? new THREE.Vector3(...lesion) : low.lerp(high, 0.6),
    selected: 0,
    picked: 0,
    window: windows().liver,
    regions: plan ? "resection" : scene.segments ? "segments" : "liver",
    hidden: new Set(),
    opacity: 0.3,
    bare: false,
    tool: "pick",
  };
}

/** @param {T.Scene} scene @param {T.Plan | null} plan @param {T.SliceSource} source */
export function startViewer(scene, plan, source) {
  update({ scene, plan });
  update(firstLook());
  const slices = [2, 1, 0].map((axis) => new SliceView(axis, source));
  const model = new ModelView();
  startControls(() => {
    for (const view of [model, ...slices]) view.reset();
    update(firstLook());
  });
  return { model, slices };
}
