// What is shown in which colour, the same in the model and on the slices.
/** @import * as T from "hepatree/types" */
/** @import { Vector3 } from "three" */
import { state } from "hepatree/state.js";

/** @type {T.Triple} */
export const WHITE = [255, 255, 255];
/** @type {T.Triple} */
const GREY = [105, 105, 105];

/** @param {T.Triple} from @param {T.Triple} to @param {number} share */
export function mix(from, to, share) {
  return /** @type {T.Triple} */ (from.map((value, i) => value + share * (to[i] - value)));
}

/** For each thing, whether it is the selected one or lies beyond it. */
export function selection() {
  const chosen = new Uint8Array(state.scene.things.length);
  state.scene.things.forEach(({ parent }, i) => {
    chosen[i] = Number(i > 0 && (i === state.selected || chosen[parent] > 0));
  });
  return chosen;
}

/** For each thing its colour, or null if it is hidden. */
export function thingColours() {
  const { scene, plan, hidden, regions } = state;
  const chosen = selection();
  return scene.things.map((thing, i) => {
    const isDivided = regions === "resection" && plan?.divided.has(i);
    if (!i || hidden.has(thing.structure) || (isDivided && hidden.has("divided"))) return null;
    const colour = scene.colours[thing.structure];
    if (chosen[i]) return mix(colour, WHITE, 0.65);
    return mix(colour, GREY, isDivided ? 0.75 : 0);
  });
}

/** The index of the lattice's cell at a point, which is changed.
 * @param {Vector3} point */
export function cellAt(point) {
  const { toIndex, shape } = state.scene.lattice;
  point.applyMatrix4(toIndex);
  let cell = 0;
  for (let axis = 2; axis >= 0; axis--) {
    cell = cell * shape[axis] + Math.min(Math.max(Math.round(point.getComponent(axis)), 0), shape[axis] - 1);
  }
  return cell;
}

/** If a vessel with a territory is selected: its colour, and whether a point of the liver lies in it. */
export function territory() {
  const { kind, structure } = state.scene.things[state.selected];
  const branches = kind === "vessel" && state.scene.territories[structure];
  if (!branches) return null;
  const chosen = selection();
  return {
    colour: state.scene.colours[structure],
    holds: (/** @type {Vector3} */ point) => chosen[branches[cellAt(point)]] > 0,
  };
}

/** The thing that stands for a segment's number, or for the liver where that is unknown.
 * @param {number} number */
export function segmentThing(number) {
  return number ? (state.scene.structures[`segment_${number}`] ?? state.scene.structures.liver) : 0;
}

/** Select what was hit. A branch of a named vessel selects all of that vessel.
 * @param {number} thing */
export function picking(thing) {
  return { picked: thing, selected: state.scene.things[thing].first || thing };
}
