// What Python sends, as `scene.py` and `things.py` write it, and what the scripts make of it.
import type { BufferGeometry, Matrix4, Vector3 } from "three";

export type Triple = [number, number, number];
export type Integers = Uint8Array | Uint16Array | Uint32Array | Int16Array;
export type Packed = { type: "uint8" | "uint16" | "uint32" | "int16"; data: string };
export type Runs = { values: Packed; lengths: Packed };
export type PackedGrid = { shape: Triple; affine: number[] };
export type Grid = { shape: Triple; spacing: Triple; toWorld: Matrix4; toIndex: Matrix4 };

export type Thing = {
  kind: "nothing" | "vessel" | "lesion" | "structure";
  structure: string;
  title: string;
  facts: [string, string][];
  at_mm: Triple | null;
  tag: string;
  parent: number;
  first: number;
  can: string[];
};

export type PackedMesh = {
  group: string;
  key: string;
  corners: Packed;
  faces: Packed;
  things?: Packed;
  centre_mm: Triple;
  step_mm: number;
};
export type Surface = { group: string; key: string; geometry: BufferGeometry; things: Integers | null };

type Shared = {
  bounds_mm: [Triple, Triple];
  liver_hu: number | null;
  colours: Record<string, Triple>;
  parts: string[];
  things: Thing[];
  structures: Record<string, number>;
  joins: { thing: number; points_mm: Triple[] }[];
};
export type PackedScene = Shared & {
  grid: PackedGrid;
  lattice: PackedGrid;
  meshes: PackedMesh[];
  segments: Runs | null;
  territories: Record<string, Runs>;
};
export type Scene = Shared & {
  grid: Grid;
  lattice: Grid;
  meshes: Surface[];
  segments: Integers | null;
  territories: Record<string, Integers>;
};
export type PackedPlan = { meshes: PackedMesh[]; divided: number[] };
export type Plan = { meshes: Surface[]; divided: Set<number> };

/** Its rows run along the lower of the two other axes. */
export type Slice = { hu: Int16Array; things: Integers; regions: Integers };
export type SliceSource = (axis: number, index: number) => Promise<Slice>;

export type Tool = "pick" | "pan" | "window" | "ruler" | "lesion";
export type State = {
  scene: Scene;
  plan: Plan | null;
  cursor: Vector3;
  selected: number;
  /** The branch under the pointer, where its whole vessel is selected. */
  picked: number;
  /** Level and width in HU. */
  window: [number, number];
  regions: string;
  hidden: Set<string>;
  opacity: number;
  bare: boolean;
  tool: Tool;
};

export type Pixel = [number, number];
export type Drag = { move: (at: Pixel) => void; end?: (hasMoved: boolean) => void };
