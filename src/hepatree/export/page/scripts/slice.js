// An axial, coronal or sagittal slice through the cursor, as radiologists turn it.
/** @import * as T from "hepatree/types" */
/** @import { Vector3 } from "three" */
import { picking, segmentThing, territory, thingColours } from "hepatree/colours.js";
import { one } from "hepatree/dom.js";
import { greys, labels, segmentMiddles } from "hepatree/paint.js";
import { state, update, watch } from "hepatree/state.js";
import { crosshair, distance, line, View, write } from "hepatree/view.js";
import { THREE } from "three.js";

/** The axes that run right and down, and the letters at the left, right, top and bottom. */
const PLANES = [
  { id: "sagittal", u: 1, v: 2, down: -1, letters: "APSI" },
  { id: "coronal", u: 0, v: 2, down: -1, letters: "RLSI" },
  { id: "axial", u: 0, v: 1, down: 1, letters: "RLAP" },
];
const NOWHERE = -(2 ** 29);
const LEAST_NUMBERED_MM2 = 300;
const WHEEL_PIXELS = 40;

export class SliceView extends View {
  /** @type {T.Slice | null} */
  slice = null;
  index = -1;
  zoom = 1;
  /** In voxels, the point in the picture's middle. */
  middle = new THREE.Vector3();
  /** @type {{ index: number, ends: Vector3[] } | null} */
  ruler = null;
  #isLoading = false;
  #isOutdated = true;

  /** @param {number} axis @param {T.SliceSource} source */
  constructor(axis, source) {
    super(PLANES[axis].id);
    this.axis = axis;
    this.plane = PLANES[axis];
    this.source = source;
    this.slider = /** @type {HTMLInputElement} */ (one("input", this.element));
    this.slider.max = String(state.scene.grid.shape[axis] - 1);
    this.slider.oninput = () => this.step(this.slider.valueAsNumber - this.wanted);
    this.marks.push((context) => this.#mark(context));
    this.grabs.push((at, event) => this.#grab(at, event));
    this.#followWheelAndKeys();
    this.reset();
    watch(["scene", "plan"], () => {
      this.#isOutdated = true;
      this.#load();
    });
    watch(["cursor"], () => {
      this.slider.value = String(this.wanted);
      this.redraw(false);
      this.#load();
    });
    watch(["selected", "window", "regions", "hidden", "opacity", "bare"], () => {
      if (!this.#isLoading) this.redraw(); // Else it is drawn when its slice comes.
    });
  }

  get wanted() {
    const { toIndex, shape } = state.scene.grid;
    const index = Math.round(state.cursor.clone().applyMatrix4(toIndex).getComponent(this.axis));
    return Math.min(Math.max(index, 0), shape[this.axis] - 1);
  }

  /** Pixels for each voxel, to the right and down. At a zoom of 1 the liver fills the view. */
  get scale() {
    const { u, v, down } = this.plane;
    const [low, high] = state.scene.bounds_mm;
    const fit = Math.min(this.width / (high[u] - low[u] + 50), this.height / (high[v] - low[v] + 40));
    const { spacing } = state.scene.grid;
    return [this.zoom * fit * spacing[u], this.zoom * fit * spacing[v] * down];
  }

  /** The direction in which the slices follow each other. */
  get normal() {
    return new THREE.Vector3().setFromMatrixColumn(state.scene.grid.toWorld, this.axis).normalize();
  }

  reset() {
    const [low, high] = state.scene.bounds_mm.map((corner) => new THREE.Vector3(...corner));
    this.middle = low.lerp(high, 0.5).applyMatrix4(state.scene.grid.toIndex);
    this.zoom = 1;
    this.ruler = null;
    this.redraw();
  }

  /** One request at a time, and always for the newest place. */
  async #load() {
    if (this.#isLoading) return;
    this.#isLoading = true;
    try {
      while (this.#isOutdated || this.index !== this.wanted) {
        const index = this.wanted;
        this.#isOutdated = false;
        this.element.ariaBusy = "true";
        this.slice = await this.source(this.axis, index);
        this.index = index;
        this.redraw();
      }
    } catch {
      this.#isOutdated = true; // The source says why. The next change tries again.
      this.redraw();
    } finally {
      this.#isLoading = false;
    }
  }

  /** @param {number} u @param {number} v @returns {T.Pixel} */
  #pixel(u, v) {
    const [across, down] = this.scale;
    return [
      this.width / 2 + (u - this.middle.getComponent(this.plane.u)) * across,
      this.height / 2 + (v - this.middle.getComponent(this.plane.v)) * down,
    ];
  }

  /** @param {T.Pixel} at */
  #voxel([x, y]) {
    const [across, down] = this.scale;
    const { u, v } = this.plane;
    return this.middle
      .clone()
      .setComponent(this.axis, this.index)
      .setComponent(u, this.middle.getComponent(u) + (x - this.width / 2) / across)
      .setComponent(v, this.middle.getComponent(v) + (y - this.height / 2) / down);
  }

  /** @param {Vector3} point */
  project(point) {
    const voxel = point.clone().applyMatrix4(state.scene.grid.toIndex);
    return this.#pixel(voxel.getComponent(this.plane.u), voxel.getComponent(this.plane.v));
  }

  /** @param {T.Pixel} at */
  unproject(at) {
    return this.#voxel(at).applyMatrix4(state.scene.grid.toWorld);
  }

  /** For each pixel along a side, how far along the slice's array its voxel lies.
   * @param {0 | 1} side */
  #offsets(side) {
    const axis = side ? this.plane.v : this.plane.u;
    const { shape } = state.scene.grid;
    const [first, step] = [this.#voxel([0.5, 0.5]).getComponent(axis), 1 / this.scale[side]];
    return Int32Array.from({ length: side ? this.height : this.width }, (_, i) => {
      const index = Math.round(first + i * step);
      return index < 0 || index >= shape[axis] ? NOWHERE : index * (side ? shape[this.plane.u] : 1);
    });
  }

  #territory() {
    const served = territory();
    const { shape, toWorld } = state.scene.grid;
    const { u, v } = this.plane;
    const point = new THREE.Vector3();
    /** @param {number} at */
    const holds = (at) => {
      point.setComponent(this.axis, this.index).setComponent(u, at % shape[u]);
      return Boolean(served?.holds(point.setComponent(v, Math.floor(at / shape[u])).applyMatrix4(toWorld)));
    };
    return served && { colour: served.colour, holds };
  }

  paint() {
    if (!this.slice) return;
    const context = this.contextOf(this.canvas);
    const { shape, spacing } = state.scene.grid;
    const { u, v } = this.plane;
    context.save();
    context.translate(...this.#pixel(-0.5, -0.5));
    context.scale(this.scale[0], this.scale[1]);
    context.drawImage(greys(this.slice, shape[u]), 0, 0);
    context.restore();
    if (!state.bare) {
      context.drawImage(labels(this.slice, this.#offsets(0), this.#offsets(1), this.#territory()), 0, 0);
    }
    if (!state.bare && state.regions === "segments") {
      for (const each of segmentMiddles(this.slice, shape[u], LEAST_NUMBERED_MM2 / spacing[u] / spacing[v])) {
        write(context, String(each.number), this.#pixel(each.u, each.v));
      }
    }
    this.element.ariaBusy = String(this.#isLoading);
  }

  /** @param {CanvasRenderingContext2D} context */
  #mark(context) {
    const { width, height, axis, plane, slice } = this;
    if (!slice) return;
    if (!state.bare) crosshair(context, this.project(state.cursor), 22);
    /** @type {T.Pixel[]} */
    const places = [
      [10, height / 2],
      [width - 10, height / 2],
      [width / 2, 11],
      [width / 2, height - 11],
    ];
    places.forEach((at, i) => {
      write(context, plane.letters[i], at);
    });
    const level = this.unproject(this.project(state.cursor)).getComponent(axis);
    const name = plane.id[0].toUpperCase() + plane.id.slice(1);
    const place = width > 330 ? `  ${"LPS"[axis]} ${level.toFixed(1)} mm` : "";
    write(context, name + place, [8, 14], "left");
    if (axis === 2) {
      const hu = slice.hu[this.#offsetOf(this.project(state.cursor))];
      const [centre, span] = state.window.map(Math.round);
      const text = `${hu === undefined ? "" : `${hu} HU  `}W ${span} L ${centre}`;
      write(context, state.scene.liver_hu === null ? "No scan was given" : text, [8, height - 12], "left");
    }
    if (this.ruler?.index === this.index) {
      const [from, to] = this.ruler.ends;
      const [x, y] = this.project(to);
      line(context, [this.project(from), [x, y]], "#fff", 1.5);
      write(context, `${from.distanceTo(to).toFixed(1)} mm`, [x + 8, y - 8], "left");
    }
  }

  /** @param {T.Pixel} at */
  #offsetOf([x, y]) {
    return this.#offsets(0)[Math.floor(x)] + this.#offsets(1)[Math.floor(y)];
  }

  /** @param {T.Pixel} at */
  tap(at) {
    if (!this.slice) return;
    const offset = this.#offsetOf(at);
    const thing = this.slice.things[offset] ?? 0;
    const hit = thingColours()[thing] ? thing : segmentThing(this.slice.regions[offset] & 15);
    update({ cursor: this.unproject(at), ...picking(hit) });
  }

  /** @param {T.Pixel} start @param {PointerEvent} event @returns {T.Drag} */
  #grab(start, event) {
    const tool = event.shiftKey ? "pan" : [state.tool, "pan", "window"][event.button];
    const [held, from, [level, span]] = [this.#voxel(start), this.unproject(start), state.window];
    /** @type {Record<string, T.Drag["move"]>} */
    const moves = {
      pan: (at) => this.#hold(held, at),
      window: ([x, y]) => update({ window: [level - (y - start[1]), span * 1.006 ** (x - start[0])] }),
      ruler: (at) => {
        this.ruler = { index: this.index, ends: [from, this.unproject(at)] };
        this.redraw(false);
      },
    };
    return {
      move: moves[tool] ?? ((at) => update({ cursor: this.unproject(at) })),
      end: (hasMoved) => hasMoved || event.button || this.tap(start),
    };
  }

  /** Move the picture so that this voxel lies at this pixel.
   * @param {Vector3} voxel @param {T.Pixel} at */
  #hold(voxel, at) {
    this.middle.add(voxel.clone().sub(this.#voxel(at)));
    this.redraw();
  }

  /** @param {number} factor @param {T.Pixel} from @param {T.Pixel} to */
  #zoomBy(factor, from, to = from) {
    const voxel = this.#voxel(from);
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.3), 20);
    this.#hold(voxel, to);
  }

  /** @param {T.Pixel[]} before @param {T.Pixel[]} after */
  pinch([a, b], [c, d]) {
    const factor = distance(c, d) / distance(a, b) || 1;
    this.#zoomBy(factor, [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], [(c[0] + d[0]) / 2, (c[1] + d[1]) / 2]);
  }

  /** @param {number} slices */
  step(slices) {
    const { toIndex, toWorld, shape } = state.scene.grid;
    const index = Math.min(Math.max(this.wanted + slices, 0), shape[this.axis] - 1);
    const voxel = state.cursor.clone().applyMatrix4(toIndex).setComponent(this.axis, index);
    update({ cursor: voxel.applyMatrix4(toWorld) });
  }

  #followWheelAndKeys() {
    let turned = 0;
    this.element.oncontextmenu = (event) => event.preventDefault();
    this.element.onwheel = (event) => {
      event.preventDefault();
      if (event.ctrlKey) return this.#zoomBy(event.deltaY < 0 ? 1.1 : 1 / 1.1, this.pixelOf(event));
      // A touchpad sends many small turns, and a mouse one large one for each notch.
      turned += event.deltaMode ? WHEEL_PIXELS * event.deltaY : event.deltaY;
      if (Math.abs(turned) < WHEEL_PIXELS) return;
      this.step(-Math.sign(turned));
      turned = 0;
    };
    this.element.onkeydown = (event) => {
      if (event.target !== this.element || event.ctrlKey || event.metaKey) return;
      const slices = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 }[
        event.key
      ];
      const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
      if (slices) this.step(slices);
      else if (factor) this.#zoomBy(factor, this.project(state.cursor));
      else if (event.key === "Enter") this.tap(this.project(state.cursor));
      else return;
      event.preventDefault();
    };
  }
}
