// The plan's planes as handles that can be dragged. What a plane removes is the server's to say.
/** @import * as T from "hepatree/types" */
/** @import { Vector3 } from "three" */
/** @import { ModelView } from "hepatree/model.js" */
import { source } from "hepatree/dom.js";
import { SliceView } from "hepatree/slice.js";
import { state } from "hepatree/state.js";
import { distance, line } from "hepatree/view.js";
import { THREE } from "three.js";

/** @typedef {{ centre: Vector3, normal: Vector3 }} Plane */

const REACH_MM = 70;
const STEP_MM = 2;
const GRIP_PIXELS = 14;

export class Planes {
  /** @type {Plane[]} */
  planes = [];

  /** @param {(ModelView | SliceView)[]} views @param {(change: object) => void} send */
  constructor(views, send) {
    this.views = views;
    this.send = send;
    for (const view of views) {
      view.marks.push((context) => this.#draw(context, view));
      view.grabs.unshift((at, event) => (event.button ? null : this.#grab(view, at)));
    }
    document.addEventListener("click", (event) => {
      const button = /** @type {HTMLButtonElement | null} */ (source(event, "[data-plane]"));
      const plane = button && this.planes[Number(button.dataset.plane)];
      if (!button || !plane) return;
      if (button.value === "flip") plane.normal.negate();
      else plane.centre.addScaledVector(plane.normal, button.value === "more" ? -STEP_MM : STEP_MM);
      this.#save(plane);
    });
  }

  /** @param {{ centre_mm: T.Triple, normal: T.Triple }[]} planes */
  show(planes) {
    this.planes = planes.map(({ centre_mm, normal }) => ({
      centre: new THREE.Vector3(...centre_mm),
      normal: new THREE.Vector3(...normal).normalize(),
    }));
    this.#redraw();
  }

  #redraw() {
    for (const view of this.views) view.redraw(false);
  }

  /** @param {Plane} plane */
  #save(plane) {
    const index = this.planes.indexOf(plane);
    if (index < 0) return;
    this.send({ kind: "plane", index, centre_mm: plane.centre.toArray(), normal: plane.normal.toArray() });
  }

  /** The handle that moves a plane, and then those that turn it. On a slice they lie on its trace.
   * @param {ModelView | SliceView} view @param {Plane} plane @returns {Vector3[]} */
  handles(view, { centre, normal }) {
    if (state.regions !== "resection" || state.bare) return [];
    const isSlice = view instanceof SliceView;
    const up = isSlice
      ? view.normal
      : new THREE.Vector3(...(Math.abs(normal.z) < 0.9 ? [0, 0, 1] : [0, 1, 0]));
    const along = normal.clone().cross(up);
    if (along.length() < 0.2) return []; // The slice runs nearly along the plane.
    const across = along.normalize().clone().cross(normal);
    const middle = centre.clone();
    if (isSlice) middle.addScaledVector(across, view.unproject([0, 0]).sub(centre).dot(up) / across.dot(up));
    const arms = (isSlice ? [along] : [along, across]).map((arm) => arm.setLength(REACH_MM));
    return [
      middle,
      ...arms.map((arm) => middle.clone().add(arm)),
      ...arms.map((arm) => middle.clone().sub(arm)),
    ];
  }

  /** @param {CanvasRenderingContext2D} context @param {ModelView | SliceView} view */
  #draw(context, view) {
    for (const plane of this.planes) {
      const [middle, ...rim] = this.handles(view, plane).map((point) => view.project(point));
      if (!middle) continue;
      line(context, [...rim, rim[0]], "#fffc", 1.5);
      for (const [x, y] of [middle, ...rim]) {
        context.beginPath();
        context.arc(x, y, x === middle[0] && y === middle[1] ? 7 : 5, 0, 2 * Math.PI);
        Object.assign(context, { fillStyle: "#fff", strokeStyle: "#000" });
        context.fill();
        context.stroke();
      }
    }
  }

  /** @param {ModelView | SliceView} view @param {T.Pixel} start @returns {T.Drag | null} */
  #grab(view, start) {
    for (const plane of this.planes) {
      const handles = this.handles(view, plane);
      const held = handles.find((point) => distance(view.project(point), start) < GRIP_PIXELS);
      if (!held) continue;
      const [middle, centre, normal] = [handles[0], plane.centre.clone(), plane.normal.clone()];
      /** @param {T.Pixel} at */
      const move = (at) => {
        const shift = view.unproject(at, held).sub(view.unproject(start, held));
        const arm = held.clone().sub(middle);
        const turn = new THREE.Quaternion();
        if (held !== middle) turn.setFromUnitVectors(arm.clone().normalize(), arm.add(shift).normalize());
        plane.normal.copy(normal).applyQuaternion(turn);
        plane.centre.copy(centre).sub(middle).applyQuaternion(turn).add(middle);
        if (held === middle) plane.centre.add(shift);
        this.#redraw();
      };
      return { move, end: (hasMoved) => hasMoved && this.#save(plane) };
    }
    return null;
  }
}
