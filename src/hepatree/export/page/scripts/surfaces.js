// The model's surfaces, and their colours.
/** @import * as T from "hepatree/types" */
/** @import { BufferGeometry, Mesh, MeshPhongMaterial } from "three" */
import { mix, territory, thingColours, WHITE } from "hepatree/colours.js";
import { state } from "hepatree/state.js";
import { THREE } from "three.js";

/** @typedef {Mesh<BufferGeometry, MeshPhongMaterial> & { userData: T.Surface }} SurfaceMesh */

const JOIN_RADIUS_MM = 0.7;

/** @param {T.Triple} colour */
function linear([r, g, b]) {
  return new THREE.Color().setRGB(r / 255, g / 255, b / 255, THREE.SRGBColorSpace).toArray();
}

/** A thin tube along a branch that crosses a gap, where the mask shows nothing.
 * @param {T.Scene["joins"][number]} join @returns {T.Surface} */
function tube({ thing, points_mm }) {
  const curve = new THREE.CatmullRomCurve3(points_mm.map((point) => new THREE.Vector3(...point)));
  const geometry = new THREE.TubeGeometry(curve, 48, JOIN_RADIUS_MM, 6);
  const { count } = geometry.attributes.position;
  geometry.setAttribute("color", new THREE.BufferAttribute(new Float32Array(3 * count), 3));
  const things = new Uint32Array(count).fill(thing);
  return { group: "things", key: state.scene.things[thing].structure, geometry, things };
}

export class Surfaces extends THREE.Group {
  /** @type {SurfaceMesh[]} */
  meshes = [];
  /** Materials are shared and kept, since each new kind would have to be compiled. */
  solid = new THREE.MeshPhongMaterial({ vertexColors: true, specular: 0x1c1c1c, shininess: 40 });
  /** @type {Record<string, MeshPhongMaterial>} */
  glass = {};
  /** @type {WeakMap<T.Scene, T.Surface[]>} */
  #tubes = new WeakMap();
  /** @type {WeakMap<BufferGeometry, ArrayLike<number>>} */
  #allFaces = new WeakMap();

  /** Take the state's surfaces, and free those that it has dropped. */
  renew() {
    const { scene, plan } = state;
    const tubes = this.#tubes.get(scene) ?? scene.joins.map(tube);
    this.#tubes.set(scene, tubes);
    const surfaces = [...scene.meshes, ...tubes, ...(plan?.meshes ?? [])];
    for (const old of this.meshes) if (!surfaces.includes(old.userData)) old.geometry.dispose();
    this.meshes = surfaces.map((surface) => {
      this.glass[surface.key] ??= this.solid.clone();
      const material = surface.things ? this.solid : this.glass[surface.key];
      return Object.assign(new THREE.Mesh(surface.geometry, material), { userData: surface });
    });
    this.clear().add(...this.meshes);
  }

  recolour() {
    const colours = thingColours().map((colour) => colour && linear(colour));
    for (const mesh of this.meshes) {
      const { group, key, things } = /** @type {T.Surface} */ (mesh.userData);
      const isOn = things || (group === "cut" ? "resection" : group) === state.regions;
      mesh.visible = Boolean(isOn) && !state.hidden.has(key);
      if (!mesh.visible) continue;
      if (things) this.#colourThings(mesh.geometry, things, colours);
      else this.#colourRegion(mesh, key);
      mesh.geometry.attributes.color.needsUpdate = true;
    }
  }

  /** The faces of hidden things are left out.
   * @param {BufferGeometry} geometry @param {T.Integers} things @param {(number[] | null)[]} colours */
  #colourThings(geometry, things, colours) {
    const index = /** @type {import("three").BufferAttribute} */ (geometry.index);
    const faces = this.#allFaces.get(geometry) ?? index.array.slice();
    this.#allFaces.set(geometry, faces);
    const target = geometry.attributes.color.array;
    for (let i = 0; i < things.length; i++) {
      const colour = colours[things[i]];
      if (colour) target.set(colour, 3 * i);
    }
    let count = 0;
    for (let i = 0; i < faces.length; i++) {
      if (colours[things[faces[i - (i % 3)]]]) index.array[count++] = faces[i];
    }
    geometry.setDrawRange(0, count);
    index.needsUpdate = true;
  }

  /** @param {SurfaceMesh} mesh @param {string} key */
  #colourRegion({ geometry, material }, key) {
    const { scene, selected, opacity } = state;
    const isSelected = scene.structures[key] === selected;
    const served = key === "cut" ? null : territory();
    const own = scene.colours[key] ?? WHITE;
    const colour = linear(served ? [150, 150, 150] : mix(own, WHITE, isSelected ? 0.2 : 0));
    const inside = served ? linear(served.colour) : colour;
    const { position, color } = geometry.attributes;
    const point = new THREE.Vector3();
    for (let i = 0; i < position.count; i++) {
      color.array.set(served?.holds(point.fromBufferAttribute(position, i)) ? inside : colour, 3 * i);
    }
    const isStressed = isSelected || key.startsWith("without");
    material.opacity = key === "cut" ? 0.35 : isStressed ? Math.sqrt(opacity) : opacity;
    Object.assign(material, { transparent: true, depthWrite: material.opacity === 1 });
    material.side = key === "cut" ? THREE.DoubleSide : THREE.FrontSide;
    material.forceSinglePass = true;
  }
}
