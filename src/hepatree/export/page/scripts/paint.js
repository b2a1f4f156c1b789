// The pixels of a slice: the scan in its window, and the labels over it.
/** @import * as T from "hepatree/types" */
import { mix, segmentThing, thingColours, WHITE } from "hepatree/colours.js";
import { state } from "hepatree/state.js";

/** A colour as one little-endian pixel. @param {T.Triple} colour @param {number} opacity */
function pixel([r, g, b], opacity) {
  return (r | (g << 8) | (b << 16) | (Math.round(255 * opacity) << 24)) >>> 0;
}

/** @param {number} width @param {number} height @param {(pixels: Uint32Array) => void} fill */
function picture(width, height, fill) {
  const image = new ImageData(width, height);
  fill(new Uint32Array(image.data.buffer));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  // That hint keeps it in memory. On the GPU, each would need a texture of its own.
  canvas.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  return canvas;
}

/** One pixel for each voxel. @param {T.Slice} slice @param {number} width */
export function greys({ hu }, width) {
  const [level, span] = state.window;
  return picture(width, hu.length / width, (pixels) => {
    for (let i = 0; i < hu.length; i++) {
      const grey = Math.min(Math.max((255 * (hu[i] - level)) / span + 128, 0), 255) | 0;
      pixels[i] = 0xff000000 | (grey * 0x010101);
    }
  });
}

/** For each value of a slice's regions: the group that it is outlined with, its fill and its outline. */
function regionStyles() {
  const { scene, regions, hidden, selected, opacity } = state;
  return Array.from({ length: 80 }, (_, value) => {
    const segment = segmentThing(value & 15);
    const keys = { resection: scene.parts[(value >> 4) - 1], segments: scene.things[segment].structure };
    const key = { ...keys, liver: segment ? "liver" : "" }[regions];
    const isSelected = segment > 0 && segment === selected;
    if (!key || hidden.has(key)) return { key: "", fill: 0, edge: 0, stripe: 0, slant: 0 };
    const colour = isSelected ? mix(scene.colours[key], WHITE, 0.35) : scene.colours[key];
    const strength = opacity * (regions === "resection" && key !== "intact" ? 0.75 : 0.35);
    return {
      key: key + isSelected,
      fill: pixel(colour, isSelected ? 0.4 : strength),
      edge: pixel(colour, 0.9),
      stripe: pixel(colour, 0.7),
      slant: { without_inflow: 1, without_drainage: -1 }[key] ?? 0,
    };
  });
}

/** One pixel for each of the screen's, so that outlines stay thin at any zoom.
 * @param {T.Slice} slice
 * @param {Int32Array} columns @param {Int32Array} rows Their sum is a pixel's voxel, or negative if it has none.
 * @param {{ colour: T.Triple, holds: (voxel: number) => boolean } | null} territory */
export function labels({ things, regions }, columns, rows, territory) {
  const styles = regionStyles();
  const groups = Uint8Array.from(styles, ({ key }) => styles.findIndex((other) => other.key === key));
  const colours = thingColours();
  const isLesion = state.scene.things.map(({ kind }) => kind === "lesion");
  const fills = colours.map((colour, i) => (colour ? pixel(colour, isLesion[i] ? 0.08 : 0.45) : 0));
  const edges = colours.map((colour) => (colour ? pixel(colour, 1) : 0));
  const served = territory ? pixel(territory.colour, 0.3) : 0;
  return picture(columns.length, rows.length, (pixels) => {
    for (let y = 1; y < rows.length - 1; y++) {
      for (let x = 1; x < columns.length - 1; x++) {
        const at = columns[x] + rows[y];
        if (at < 0 || !(things[at] || regions[at])) continue;
        const left = columns[x - 1] + rows[y];
        const right = columns[x + 1] + rows[y];
        const up = columns[x] + rows[y - 1];
        const down = columns[x] + rows[y + 1];
        const edge = edges[things[at]];
        const group = groups[regions[at]];
        const style = styles[regions[at]];
        const isWall =
          edges[things[left]] !== edge ||
          edges[things[right]] !== edge ||
          edges[things[up]] !== edge ||
          edges[things[down]] !== edge;
        const isBorder =
          groups[regions[left]] !== group ||
          groups[regions[right]] !== group ||
          groups[regions[up]] !== group ||
          groups[regions[down]] !== group;
        let colour = 0;
        // Borders run on through lesions, so that a cut through one is seen.
        if (edge && isWall) colour = edge;
        else if (isBorder && style.edge) colour = style.edge;
        else if (edge) colour = fills[things[at]];
        else if (territory) colour = regions[at] && territory.holds(at) ? served : 0;
        else colour = style.slant && ((x + style.slant * y) & 7) === 0 ? style.stripe : style.fill;
        pixels[y * columns.length + x] = colour;
      }
    }
  });
}

/** The middle of each segment that fills much of the slice, in voxels.
 * @param {T.Slice} slice @param {number} width @param {number} least The voxels that it must have. */
export function segmentMiddles({ regions }, width, least) {
  const sums = Array.from({ length: 16 }, (_, number) => ({ number, count: 0, u: 0, v: 0 }));
  for (let at = 0; at < regions.length; at++) {
    if (!regions[at]) continue;
    const sum = sums[regions[at] & 15];
    sum.count++;
    sum.u += at % width;
    sum.v += Math.floor(at / width);
  }
  return sums
    .filter(({ number, count }) => number >= 1 && number <= 8 && count >= least)
    .map(({ number, count, u, v }) => ({ number, u: Math.round(u / count), v: Math.round(v / count) }))
    .filter(({ number, u, v }) => (regions[v * width + u] & 15) === number);
}
