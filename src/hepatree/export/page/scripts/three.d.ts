// The names that the bundle of three.js exports.
export * as THREE from "three";
export { OrbitControls } from "three/addons/controls/OrbitControls.js";
