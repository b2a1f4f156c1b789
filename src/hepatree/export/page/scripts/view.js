// What the model and the slices share: a picture, marks over it, and dragging.
/** @import * as T from "hepatree/types" */
import { one } from "hepatree/dom.js";

const TAP_PIXELS = 4;

export class View {
  /** @type {((context: CanvasRenderingContext2D) => void)[]} */
  marks = [];
  /** Each may claim a press, and the first that does gets the drag.
   * @type {((at: T.Pixel, event: PointerEvent) => T.Drag | null)[]} */
  grabs = [];
  /** @type {Map<number, T.Pixel>} */
  pointers = new Map();
  /** @type {T.Drag | null} */
  drag = null;
  width = 1;
  height = 1;
  #isStale = false;
  #isWaiting = false;

  /** @param {string} id */
  constructor(id) {
    this.element = one(`#${id}`);
    this.canvas = /** @type {HTMLCanvasElement} */ (one(".picture", this.element));
    this.overlay = /** @type {HTMLCanvasElement} */ (one(".marks", this.element));
    one(".enlarge", this.element).onclick = () => this.element.classList.toggle("enlarged");
    new ResizeObserver(() => this.#measure()).observe(this.element);
    this.#followPointers();
  }

  #measure() {
    // Paper gets the picture as it stands on the screen.
    if (!this.element.clientWidth || matchMedia("print").matches) return;
    [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight];
    this.redraw();
  }

  #followPointers() {
    /** @type {T.Pixel} */
    let pressed = [0, 0];
    let hasMoved = false;
    /** @param {PointerEvent} event */
    const press = (event) => {
      if (event.target !== this.canvas) return;
      pressed = this.pixelOf(event);
      this.pointers.set(event.pointerId, pressed);
      hasMoved = this.pointers.size > 1;
      this.drag = null;
      if (!hasMoved) for (const grab of this.grabs) this.drag ??= grab(pressed, event);
      this.canvas.setPointerCapture(event.pointerId);
      if (this.drag) event.stopPropagation();
    };
    /** @param {PointerEvent} event */
    const release = (event) => {
      if (!this.pointers.delete(event.pointerId) || event.type === "pointercancel") return;
      if (this.drag) this.drag.end?.(hasMoved);
      else if (!hasMoved && !event.button) this.tap(pressed);
      this.drag = null;
    };
    this.element.addEventListener("pointerdown", press, { capture: true });
    this.element.addEventListener("pointerup", release);
    this.element.addEventListener("pointercancel", release);
    this.element.addEventListener("pointermove", (event) => {
      const before = [...this.pointers.values()];
      if (!this.pointers.has(event.pointerId)) return;
      const at = this.pixelOf(event);
      this.pointers.set(event.pointerId, at);
      hasMoved ||= distance(at, pressed) > TAP_PIXELS;
      if (before.length === 2) this.pinch(before, [...this.pointers.values()]);
      else if (hasMoved) this.drag?.move(at);
    });
  }

  /** @param {MouseEvent} event @returns {T.Pixel} */
  pixelOf(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** At the next frame. The marks alone are far quicker than the picture. */
  redraw(withPicture = true) {
    this.#isStale ||= withPicture;
    if (this.#isWaiting) return;
    this.#isWaiting = true;
    requestAnimationFrame(() => {
      if (this.#isStale) this.paint();
      this.#isStale = this.#isWaiting = false;
      const context = this.contextOf(this.overlay);
      for (const mark of this.marks) {
        context.save();
        mark(context);
        context.restore();
      }
    });
  }

  /** A cleared canvas that is drawn on in the page's pixels.
   * @param {HTMLCanvasElement} canvas */
  contextOf(canvas) {
    const [width, height] = [this.width, this.height].map((side) => Math.round(side * devicePixelRatio));
    // Setting a size makes the canvas anew, even if it is the same.
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  /** @abstract */
  paint() {}

  /** @abstract @param {T.Pixel} _at */
  tap(_at) {}

  /** @abstract @param {T.Pixel[]} _before @param {T.Pixel[]} _after */
  pinch(_before, _after) {}
}

/** @param {T.Pixel} a @param {T.Pixel} b */
export function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

/** Text that can be read on any ground.
 * @param {CanvasRenderingContext2D} context @param {string} text @param {T.Pixel} at
 * @param {CanvasTextAlign} [align] */
export function write(context, text, [x, y], align = "center", colour = "#e8edf2") {
  context.save();
  Object.assign(context, {
    font: "600 12px system-ui, sans-serif",
    textAlign: align,
    textBaseline: "middle",
  });
  Object.assign(context, { lineWidth: 3, lineJoin: "round", strokeStyle: "#000c", fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
  context.restore();
}

/** @param {CanvasRenderingContext2D} context @param {T.Pixel[]} points @param {string} colour */
export function line(context, points, colour, width = 1) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.stroke();
}

/** The shared cursor, open in the middle so that it hides nothing.
 * @param {CanvasRenderingContext2D} context @param {T.Pixel} at @param {number} reach */
export function crosshair(context, [x, y], reach) {
  for (const [dx, dy] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    line(
      context,
      [
        [x + 7 * dx, y + 7 * dy],
        [x + reach * dx, y + reach * dy],
      ],
      "#9fe8a0b0",
    );
  }
}
