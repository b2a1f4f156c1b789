const byId = (id) => document.getElementById(id);
const level = byId("level");

function showSlice() {
  const { height, ...layers } = slices[level.value];
  for (const [name, picture] of Object.entries(layers)) byId(name).src = picture;
  byId("height").textContent = `S ${height} mm`;
}
level.oninput = showSlice;
byId("slice").onwheel = (event) => {
  event.preventDefault();
  level.stepUp(Math.sign(event.deltaY));
  showSlice();
};
for (const box of document.querySelectorAll("#layers [type=checkbox]")) {
  box.onchange = () => (byId(box.value).hidden = !box.checked);
}
showSlice();

const scene = byId("anatomy");
const hidden = { visible: false };
const traces = meshes.map((mesh) => ({
  ...mesh,
  type: "mesh3d",
  opacity: { liver: 0.2, cut: 0.6 }[mesh.name] ?? 1,
  hoverinfo: "skip",
  lighting: { ambient: 0.55, diffuse: 0.7, specular: 0.2, roughness: 0.6, fresnel: 0 },
  lightposition: { x: 0, y: 0, z: 1e5 },
}));
const layout = {
  margin: { l: 0, r: 0, t: 0, b: 0 },
  paper_bgcolor: "#000",
  scene: {
    xaxis: hidden,
    yaxis: hidden,
    zaxis: hidden,
    aspectmode: "data",
    hovermode: false,
    camera: { eye: { x: 0, y: -1.55, z: 0 } },
  },
};

// WebGL does not print, so a picture of the view is kept ready, and renewed once the view is at rest.
let waiting;
async function keepStill() {
  const size = { width: scene.clientWidth, height: scene.clientHeight };
  byId("still").src = await Plotly.toImage(scene, size);
  document.body.dataset.ready = "yes";
}
Plotly.newPlot(scene, traces, layout, { displayModeBar: false, responsive: true }).then(() => {
  for (const change of ["plotly_relayout", "plotly_restyle"]) {
    scene.on(change, () => {
      clearTimeout(waiting);
      waiting = setTimeout(keepStill, 1500);
    });
  }
  keepStill();
});
document.querySelectorAll("#surfaces input").forEach((box, index) => {
  box.onchange = () => Plotly.restyle(scene, { visible: box.checked }, [index]);
});
