// What is offered for the selection, and the two corrections that need the pictures.
/** @import { SliceView } from "hepatree/slice.js" */
import { say } from "hepatree/connection.js";
import { all, one } from "hepatree/dom.js";
import { state, update, watch } from "hepatree/state.js";
import { distance, write } from "hepatree/view.js";

/** @param {(change: object) => void} send */
export function offerChanges(send) {
  let joining = 0;
  one("#join").onclick = () => {
    joining = state.selected;
    say("Pick the vessel that this piece continues, or press Escape.", true);
  };
  watch(["scene", "selected"], () => {
    const { can, kind } = state.scene.things[state.selected];
    for (const offer of all("[data-can]")) offer.hidden = !can.includes(offer.dataset.can ?? "");
    if (!joining) return;
    say("");
    if (kind === "vessel") send({ kind: "join", thing: joining, target: state.picked });
    joining = 0;
  });
}

/** With the lesion tool, a press sets a ball's centre and a drag its radius.
 * @param {SliceView} view @param {(change: object) => void} send */
export function drawLesions(view, send) {
  /** @type {((context: CanvasRenderingContext2D) => void) | null} */
  let circle = null;
  view.marks.push((context) => view.drag && circle?.(context));
  view.grabs.unshift((start, event) => {
    circle = null;
    if (state.tool !== "lesion" || event.button || event.shiftKey) return null;
    const centre = view.unproject(start);
    let radius = 0;
    return {
      move(at) {
        radius = centre.distanceTo(view.unproject(at));
        circle = (context) => {
          context.strokeStyle = `rgb(${state.scene.colours.tumours})`;
          context.beginPath();
          context.arc(...start, distance(start, at), 0, 2 * Math.PI);
          context.stroke();
          write(context, `${(2 * radius).toFixed(0)} mm`, [at[0] + 10, at[1]], "left");
        };
        view.redraw(false);
      },
      end(hasMoved) {
        if (!hasMoved) return say("Press in the lesion's middle, and drag to its edge.");
        send({ kind: "add_lesion", centre_mm: centre.toArray(), radius_mm: radius });
        update({ cursor: centre, tool: "pick" });
      },
    };
  });
}
