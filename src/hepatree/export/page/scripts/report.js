// The report's start: the viewer on the slices that the file holds.
/** @import * as T from "hepatree/types" */
import { toBlob, unpackPlan, unpackRuns, unpackScene } from "hepatree/arrays.js";
import { headCells, one } from "hepatree/dom.js";
import { startViewer } from "hepatree/viewer.js";

/** @type {{ scene: T.PackedScene, plan: T.PackedPlan | null, things: T.Runs, regions: T.Runs, hu: number[], sheets: string[] }} */
const content = JSON.parse(one("#content").textContent);
const { shape } = content.scene.grid;

/** The scan as grey levels, from pictures that each hold many axial slices. */
async function readSheets() {
  const levels = new Uint8Array(shape[0] * shape[1] * shape[2]);
  const pictures = content.sheets.map(async (sheet) => createImageBitmap(await toBlob(sheet)));
  let at = 0;
  for await (const picture of pictures) {
    const { width, height } = picture;
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    context?.drawImage(picture, 0, 0);
    const pixels = context?.getImageData(0, 0, width, height).data ?? [];
    for (let i = 0; i < pixels.length; i += 4) levels[at++] = pixels[i];
  }
  return levels;
}

const volumes = Promise.all([
  readSheets(),
  unpackRuns(content.things, shape),
  unpackRuns(content.regions, shape),
]);

/** @type {T.SliceSource} */
async function cut(axis, index) {
  const [levels, things, regions] = await volumes;
  const strides = [1, shape[0], shape[0] * shape[1]];
  const [u, v] = [0, 1, 2].filter((other) => other !== axis);
  const count = shape[u] * shape[v];
  const slice = { hu: new Int16Array(count), things: new Uint16Array(count), regions: new Uint8Array(count) };
  for (let i = 0; i < count; i++) {
    const at = index * strides[axis] + (i % shape[u]) * strides[u] + Math.floor(i / shape[u]) * strides[v];
    slice.hu[i] = content.hu[levels[at]];
    slice.things[i] = things[at];
    slice.regions[i] = regions[at];
  }
  return slice;
}

headCells();
export const views = startViewer(await unpackScene(content.scene), await unpackPlan(content.plan), cut);
