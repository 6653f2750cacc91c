// Which part of the site is on screen, and the gestures that change it. On the map, y points up.

const SMALLEST_SCALE = 0.001;
const LARGEST_SCALE = 5000;
const TAP_PX = 6;
const STEP_PX = 80;

export class View {
  x = 0; // the point in the middle, in metres
  y = 0;
  scale = 40; // pixels a metre
  width = 0;
  height = 0;
  steered = false; // by the viewer; until then it keeps everything in sight
  onChange = () => {};

  left(x) {
    return this.width / 2 + (x - this.x) * this.scale;
  }

  top(y) {
    return this.height / 2 - (y - this.y) * this.scale;
  }

  pointAt(left, top) {
    const { width, height, scale } = this;
    return [this.x + (left - width / 2) / scale, this.y - (top - height / 2) / scale];
  }

  sees(x, y, margin = 0) {
    const across = Math.abs(x - this.x) * this.scale < this.width / 2 + margin;
    return across && Math.abs(y - this.y) * this.scale < this.height / 2 + margin;
  }

  /** Return the shortest round length, in metres, that takes at least so many pixels. */
  roundLength(pixels) {
    const decade = 10 ** Math.floor(Math.log10(pixels / this.scale));
    return [1, 2, 5, 10].map((n) => n * decade).find((length) => length * this.scale >= pixels);
  }

  pan(right, down) {
    this.moveTo(this.x - right / this.scale, this.y + down / this.scale);
  }

  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const [x, y] = this.pointAt(left, top);
    this.scale = clampScale(this.scale * factor);
    this.pan(left - this.left(x), top - this.top(y));
  }

  moveTo(x, y) {
    Object.assign(this, { x, y, steered: true });
    this.onChange();
  }

  /** Show a box, leaving [top, right, bottom, left] pixels free. */
  fit([x0, y0, x1, y1], [top, right, bottom, left]) {
    const across = (this.width - left - right) / Math.max(x1 - x0, 2);
    this.scale = clampScale(Math.min(across, (this.height - top - bottom) / Math.max(y1 - y0, 2)));
    this.x = (x0 + x1 + (right - left) / this.scale) / 2;
    this.y = (y0 + y1 + (top - bottom) / this.scale) / 2;
    this.steered = false;
    this.onChange();
  }
}

const clampScale = (scale) => Math.min(Math.max(scale, SMALLEST_SCALE), LARGEST_SCALE);

export function steer(view, surface, { onTap, onHover, onFit }) {
  const fingers = new Map();
  let travelled = 0;

  surface.onpointerdown = (event) => {
    surface.setPointerCapture(event.pointerId);
    travelled = fingers.size ? Infinity : 0;
    fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
  };
  surface.onpointermove = ({ pointerId, offsetX: left, offsetY: top }) => {
    const before = fingers.get(pointerId);
    if (!before) return onHover([left, top]);
    fingers.set(pointerId, [left, top]);
    const [right, down] = [left - before[0], top - before[1]];
    travelled += Math.hypot(right, down);
    const other = [...fingers].find(([id]) => id !== pointerId)?.[1];
    if (other) {
      const span = (from) => Math.max(Math.hypot(from[0] - other[0], from[1] - other[1]), 1);
      view.pan(right / 2, down / 2);
      view.zoom(span([left, top]) / span(before), (left + other[0]) / 2, (top + other[1]) / 2);
    } else if (travelled > TAP_PX) {
      view.pan(right, down);
    }
  };
  surface.onpointerup = (event) => {
    const tapped = fingers.delete(event.pointerId) && travelled <= TAP_PX;
    if (tapped) onTap([event.offsetX, event.offsetY]);
  };
  surface.onpointercancel = (event) => fingers.delete(event.pointerId);
  surface.onpointerleave = () => onHover(null);
  surface.ondblclick = (event) => view.zoom(2, event.offsetX, event.offsetY);
  surface.onwheel = (event) => {
    event.preventDefault();
    const rate = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002; // Ctrl is a pad's pinch
    view.zoom(Math.exp(-event.deltaY * rate), event.offsetX, event.offsetY);
  };

  const keys = {
    ArrowLeft: () => view.pan(STEP_PX, 0),
    ArrowRight: () => view.pan(-STEP_PX, 0),
    ArrowUp: () => view.pan(0, STEP_PX),
    ArrowDown: () => view.pan(0, -STEP_PX),
    "+": () => view.zoom(1.5),
    "=": () => view.zoom(1.5),
    "-": () => view.zoom(1 / 1.5),
    0: onFit,
  };
  document.addEventListener("keydown", (event) => {
    const elsewhere =
      event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey;
    if (!elsewhere) keys[event.key]?.();
  });
}
