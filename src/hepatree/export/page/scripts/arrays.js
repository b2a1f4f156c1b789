// Reading the arrays, grids and surfaces that Python packs.
/** @import * as T from "hepatree/types" */
import { THREE } from "three.js";

const TYPES = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, int16: Int16Array };

/** @param {string} base64 */
export async function toBlob(base64) {
  return (await fetch(`data:;base64,${base64}`)).blob();
}

/** @param {T.Packed} packed */
async function unpack({ type, data }) {
  const stream = (await toBlob(data)).stream().pipeThrough(new DecompressionStream("deflate"));
  return new TYPES[type](await new Response(stream).arrayBuffer());
}

/** @param {T.Runs} runs @param {T.Triple} shape */
export async function unpackRuns(runs, [nx, ny, nz]) {
  const [values, lengths] = await Promise.all([unpack(runs.values), unpack(runs.lengths)]);
  const labels = new TYPES[runs.values.type](nx * ny * nz);
  for (let run = 0, start = 0; run < values.length; start += lengths[run++]) {
    if (values[run]) labels.fill(values[run], start, start + lengths[run]);
  }
  return labels;
}

/** @param {T.PackedGrid} grid @returns {T.Grid} */
function unpackGrid({ shape, affine }) {
  const toWorld = new THREE.Matrix4().fromArray(affine);
  const spacing = new THREE.Vector3().setFromMatrixScale(toWorld).toArray();
  return { shape, spacing, toWorld, toIndex: toWorld.clone().invert() };
}

/** @param {T.PackedMesh} mesh @returns {Promise<T.Surface>} */
async function unpackMesh(mesh) {
  const [corners, faces, things] = await Promise.all([
    unpack(mesh.corners),
    unpack(mesh.faces),
    mesh.things ? unpack(mesh.things) : null,
  ]);
  const points = new Float32Array(corners.length);
  for (let i = 0; i < points.length; i++) points[i] = corners[i] * mesh.step_mm + mesh.centre_mm[i % 3];
  const geometry = new THREE.BufferGeometry()
    .setAttribute("position", new THREE.BufferAttribute(points, 3))
    .setAttribute("color", new THREE.BufferAttribute(new Float32Array(points.length), 3))
    .setIndex(new THREE.BufferAttribute(new Uint32Array(faces), 1));
  geometry.computeVertexNormals();
  return { group: mesh.group, key: mesh.key, geometry, things };
}

/** @param {T.PackedScene} scene @returns {Promise<T.Scene>} */
export async function unpackScene(scene) {
  const { shape } = scene.lattice;
  const territories = Object.entries(scene.territories).map(async ([vein, runs]) => [
    vein,
    await unpackRuns(runs, shape),
  ]);
  return {
    ...scene,
    grid: unpackGrid(scene.grid),
    lattice: unpackGrid(scene.lattice),
    meshes: await Promise.all(scene.meshes.map(unpackMesh)),
    segments: scene.segments && (await unpackRuns(scene.segments, shape)),
    territories: Object.fromEntries(await Promise.all(territories)),
  };
}

/** @param {T.PackedPlan | null} plan @returns {Promise<T.Plan | null>} */
export async function unpackPlan(plan) {
  return plan && { meshes: await Promise.all(plan.meshes.map(unpackMesh)), divided: new Set(plan.divided) };
}
