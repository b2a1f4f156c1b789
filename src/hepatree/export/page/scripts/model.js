// The 3D view. Its world is the patient's, in LPS millimetres.
/** @import * as T from "hepatree/types" */
/** @import { Vector3, WebGLRenderer } from "three" */
import { cellAt, picking, segmentThing, thingColours } from "hepatree/colours.js";
import { all, one } from "hepatree/dom.js";
import { state, update, watch } from "hepatree/state.js";
import { Surfaces } from "hepatree/surfaces.js";
import { crosshair, distance, line, View, write } from "hepatree/view.js";
import { OrbitControls, THREE } from "three.js";

/** Where the camera stands. @type {Record<string, T.Triple>} */
const SIDES = {
  front: [0, -1, 0],
  back: [0, 1, 0],
  right: [-1, 0, 0],
  left: [1, 0, 0],
  above: [0, -0.001, 1],
  below: [0, -0.001, -1],
};
/** From this opacity on, the liver hides what lies in it from a pick too. */
const OPAQUE = 0.85;

export class ModelView extends View {
  camera = new THREE.PerspectiveCamera(20, 1, 50, 20000);
  world = new THREE.Scene();
  surfaces = new Surfaces();
  /** @type {WebGLRenderer | null} */
  renderer = null;

  constructor() {
    super("model");
    try {
      // The kept buffer is what gets printed.
      this.renderer = new THREE.WebGLRenderer({
        canvas: this.canvas,
        antialias: true,
        preserveDrawingBuffer: true,
      });
    } catch {
      one(".failure", this.element).hidden = false;
    }
    const lamp = new THREE.DirectionalLight(0xffffff, 2.1);
    lamp.position.set(-0.3, 0.5, 1);
    this.camera.up.set(0, 0, 1);
    this.camera.add(lamp, lamp.target);
    this.world.add(this.camera, this.surfaces, new THREE.AmbientLight(0xffffff, 1));
    this.world.background = new THREE.Color(0x11161c);
    this.controls = new OrbitControls(this.camera, this.canvas);
    Object.assign(this.controls, { minDistance: 120, maxDistance: 5000 });
    this.controls.addEventListener("change", () => this.redraw());
    this.canvas.addEventListener("webglcontextrestored", () => this.redraw());
    this.marks.push((context) => this.#mark(context));
    for (const button of /** @type {HTMLButtonElement[]} */ (all(".sides button", this.element))) {
      button.onclick = () => this.reset(button.value);
    }
    this.element.onkeydown = (event) => this.#onKey(event);
    this.reset();
    watch(["scene", "plan"], () => this.surfaces.renew());
    watch(["scene", "plan", "selected", "regions", "hidden", "opacity"], () => {
      this.surfaces.recolour();
      this.element.ariaBusy = "true";
      this.redraw();
    });
    watch(["cursor"], () => this.redraw(false));
  }

  reset(side = "front") {
    const [low, high] = state.scene.bounds_mm.map((corner) => new THREE.Vector3(...corner));
    const reach = 0.36 * low.distanceTo(high);
    this.controls.target.lerpVectors(low, high, 0.5);
    const away = new THREE.Vector3(...SIDES[side]).setLength(
      reach / Math.tan((this.camera.fov * Math.PI) / 360),
    );
    this.camera.position.addVectors(this.controls.target, away);
    this.controls.update();
    this.redraw();
  }

  paint() {
    const { camera, renderer, width, height } = this;
    camera.aspect = width / height;
    camera.zoom = Math.min(1, camera.aspect / 1.1);
    camera.updateProjectionMatrix();
    if (renderer?.getSize(new THREE.Vector2()).distanceTo(new THREE.Vector2(width, height))) {
      renderer.setDrawingBufferSize(width, height, devicePixelRatio);
    }
    renderer?.render(this.world, camera);
    this.element.ariaBusy = "false";
  }

  /** @param {Vector3} point @returns {T.Pixel} */
  project(point) {
    const { x, y } = point.clone().project(this.camera);
    return [((x + 1) * this.width) / 2, ((1 - y) * this.height) / 2];
  }

  /** The point under a pixel that is as far from the camera as another one.
   * @param {T.Pixel} at @param {Vector3} like */
  unproject([x, y], like) {
    const depth = like.clone().project(this.camera).z;
    return new THREE.Vector3((2 * x) / this.width - 1, 1 - (2 * y) / this.height, depth).unproject(
      this.camera,
    );
  }

  /** @param {T.Pixel} at */
  tap([x, y]) {
    const ray = new THREE.Raycaster();
    ray.setFromCamera(new THREE.Vector2((2 * x) / this.width - 1, 1 - (2 * y) / this.height), this.camera);
    const hits = ray.intersectObjects(this.surfaces.meshes.filter((mesh) => mesh.visible));
    const hit = (state.opacity < OPAQUE && hits.find((each) => each.object.userData.things)) || hits[0];
    if (!hit?.face) return update(picking(0));
    const { things } = /** @type {T.Surface} */ (hit.object.userData);
    // A little below the surface, so that the slices go through what was hit.
    const cursor = hit.point.clone().addScaledVector(ray.ray.direction, 1);
    const segment = state.scene.segments?.[cellAt(cursor.clone())] ?? -1;
    update({ cursor, ...picking(things ? things[hit.face.a] : segmentThing(segment)) });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const turn = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const factor = { "+": 0.8, "=": 0.8, "-": 1.25 }[event.key];
    if (event.ctrlKey || event.metaKey || !(turn || factor)) return;
    event.preventDefault();
    if (factor) this.camera.position.lerp(this.controls.target, 1 - factor);
    if (turn) {
      this.controls.rotateLeft((-turn[0] * Math.PI) / 12);
      this.controls.rotateUp((-turn[1] * Math.PI) / 12);
    }
    this.controls.update();
  }

  /** @param {CanvasRenderingContext2D} context */
  #mark(context) {
    if (!this.renderer) return;
    /** @type {T.Pixel[]} */
    const taken = [];
    const colours = thingColours();
    state.scene.things.forEach(({ kind, tag, at_mm }, i) => {
      if (!tag || !at_mm || !colours[i]) return;
      const at = this.project(new THREE.Vector3(...at_mm));
      if (taken.every((other) => distance(other, at) > 22)) {
        write(context, tag, at, "center", kind === "lesion" ? `rgb(${colours[i]})` : undefined);
      }
      taken.push(at);
    });
    crosshair(context, this.project(state.cursor), 14);
    // The patient's directions, as they point from the corner. One that faces the viewer is left out.
    const [x, y] = [44, this.height - 44];
    const toCamera = this.camera.quaternion.clone().invert();
    [..."LPSRAI"].forEach((letter, i) => {
      const way = new THREE.Vector3().setComponent(i % 3, i < 3 ? 1 : -1).applyQuaternion(toCamera);
      if (Math.abs(way.z) > 0.93) return;
      context.globalAlpha = way.z < -0.3 ? 0.5 : 1;
      line(
        context,
        [
          [x, y],
          [x + 21 * way.x, y - 21 * way.y],
        ],
        "#8996a5",
      );
      write(context, letter, [x + 31 * way.x, y - 31 * way.y]);
    });
  }
}
