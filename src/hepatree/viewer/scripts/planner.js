// The planner's start: the viewer on a server's case, which every change is sent to.
/** @import * as T from "hepatree/types" */
import { unpackPlan, unpackScene } from "hepatree/arrays.js";
import { ask, Outdated, report, say } from "hepatree/connection.js";
import { drawLesions, offerChanges } from "hepatree/correcting.js";
import { headCells, one, source } from "hepatree/dom.js";
import { followForms, replace } from "hepatree/forms.js";
import { Planes } from "hepatree/planes.js";
import { state, update } from "hepatree/state.js";
import { startViewer } from "hepatree/viewer.js";

/** @typedef {{ revision: string, scene_key: string, scene: T.PackedScene | null, plan: T.PackedPlan | null,
 *   planes: { centre_mm: T.Triple, normal: T.Triple }[], label: string | null, can_undo: boolean, can_redo: boolean,
 *   html: Record<string, string> }} Answer */

const WATCH_MS = 2000;
const SUMMARY_MS = 400;
const ELSEWHERE = "Another tab or program has saved this case. The page now shows it as it stands.";
const folderName = one("h1").textContent;

/** The case as the server has it, with its progress shown while it is still opening.
 * @param {string} scene The key of the one that the page has. @returns {Promise<Answer>} */
async function fetchState(scene) {
  for (;;) {
    const answer = await ask("state", { scene });
    if (answer.status !== 202) return answer.json();
    const { stage, share } = await answer.json();
    one("#waiting").hidden = false;
    one("#waiting p").textContent = stage;
    one("#waiting progress").setAttribute("value", share);
  }
}

let shown = await fetchState("").catch((error) => {
  one("#waiting").replaceChildren(Object.assign(one("#waiting p"), { textContent: error.message }));
  throw error;
});

/** @type {T.SliceSource} */
async function fetchSlice(axis, index) {
  const bytes = await (await ask(`slice/${axis}/${index}`, { revision: shown.revision })).arrayBuffer();
  const count = bytes.byteLength / 5;
  const [hu, things] = [new Int16Array(bytes, 0, count), new Uint16Array(bytes, 2 * count, count)];
  return { hu, things, regions: new Uint8Array(bytes, 4 * count) };
}

let summaryTimer = 0;

/** All but the pictures. The tables take longer, and come once the changes pause. */
function showFigures() {
  const { revision, label, html } = shown;
  for (const [id, text] of Object.entries(html)) replace(id, text);
  one("h1").textContent = label ?? folderName;
  document.title = `${label ?? folderName} · hepatree`;
  one("#undo").toggleAttribute("disabled", !shown.can_undo);
  one("#redo").toggleAttribute("disabled", !shown.can_redo);
  one("#waiting").hidden = true;
  planes.show(shown.planes);
  one("#summary").ariaBusy = "true";
  clearTimeout(summaryTimer);
  summaryTimer = setTimeout(async () => {
    const text = await ask("summary", { revision }).then(
      (answer) => answer.text(),
      () => null,
    );
    if (!text || revision !== shown.revision) return;
    replace("summary", text);
    headCells();
    one("#summary").ariaBusy = "false";
  }, SUMMARY_MS);
}

/** @param {Answer} answer */
async function show(answer) {
  const [scene, plan] = await Promise.all([
    answer.scene && unpackScene(answer.scene),
    unpackPlan(answer.plan),
  ]);
  const unplanned =
    state.regions === "resection" ? (state.scene.segments ? "segments" : "liver") : state.regions;
  const isCorrection = scene && state.plan;
  const regions = plan ? (isCorrection ? state.regions : "resection") : unplanned;
  shown = answer;
  // A correction changes the numbers of things.
  update({ plan, regions, ...(scene && { scene, selected: 0, picked: 0 }) });
  showFigures();
}

let queue = Promise.resolve();
let waiting = 0;

/** Requests that change what is shown go one at a time, each on the answer to the last.
 * @param {() => Promise<void>} work @param {string} outdated What to say if the case has changed elsewhere. */
function inTurn(work, outdated) {
  waiting++;
  queue = queue
    .then(work)
    .catch(async (error) => {
      if (!(error instanceof Outdated)) throw error;
      await show(await fetchState(shown.scene_key));
      say(outdated);
    })
    .catch(report)
    .finally(() => document.body.classList.toggle("busy", --waiting > 0 && document.body.matches(".busy")));
}

/** @param {object} change */
function send(change) {
  const scene = shown.scene_key;
  document.body.classList.add("busy");
  inTurn(async () => {
    if ("thing" in change && scene !== shown.scene_key) return; // Its number is another thing's by now.
    try {
      await show(
        await (await ask("change", { revision: shown.revision, scene: shown.scene_key }, change)).json(),
      );
      say("");
    } catch (error) {
      if (!("kind" in change && change.kind === "body")) showFigures(); // A body is typed field by field.
      throw error;
    }
  }, `${ELSEWHERE} Your last change was not made.`);
}

/** @param {string} kind */
function download(kind) {
  document.body.classList.add("busy");
  inTurn(async () => {
    const answer = await ask(`export/${kind}`, { revision: shown.revision });
    const name = answer.headers.get("content-disposition")?.split('"')[1];
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(await answer.blob()),
    });
    link.download = `${one("h1").textContent} ${name}`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }, `${ELSEWHERE} Nothing was exported.`);
}

function watchFolder() {
  if (waiting || document.hidden) return;
  inTurn(async () => {
    if ((await (await ask("revision")).json()) !== shown.revision) throw new Outdated();
  }, ELSEWHERE);
}

const scene = await unpackScene(/** @type {T.PackedScene} */ (shown.scene));
export const views = startViewer(scene, await unpackPlan(shown.plan), fetchSlice);
export const planes = new Planes([views.model, ...views.slices], send);
for (const view of views.slices) drawLesions(view, send);
offerChanges(send);
followForms(send);
showFigures();
document.addEventListener("click", (event) => {
  const kind = source(event, "[data-export]")?.dataset.export;
  if (kind) download(kind);
});
setInterval(watchFolder, WATCH_MS);
