// The map's surface: its two canvases, the floor plan beneath them, and when to draw.

import { $, setText } from "./dom.js";
import { drawGround } from "./ground.js";
import { drawNodes } from "./nodes.js";

const REACH_PX = 18;
const REFIT_RATIO = 1.5;

export class Stage {
  theme = null;
  #site;
  #view;
  #pending = false;
  #groundIsOld = true;
  #fitted = 0; // the size of what was last fitted

  constructor(site, view) {
    this.#site = site;
    this.#view = view;
    view.onChange = () => this.redraw();
    $("plan").onload = () => this.keepInSight(true);
    new ResizeObserver(() => this.#resize()).observe($("stage"));
  }

  redraw({ ground = true } = {}) {
    this.#groundIsOld ||= ground;
    if (!this.#pending) requestAnimationFrame(() => this.#draw());
    this.#pending = true;
  }

  /** Return the node nearest to a point on screen, if any is near. */
  nodeAt([left, top]) {
    const [site, view] = [this.#site, this.#view];
    let [nearest, reach] = [null, REACH_PX];
    for (const node of site.nodes) {
      const distance = Math.hypot(view.left(node.x) - left, view.top(node.y) - top);
      if (distance < reach && site.shows(node)) [nearest, reach] = [node, distance];
    }
    return nearest;
  }

  fit(box = this.#bounds()) {
    if (!box) return;
    const narrow = this.#view.width < 600;
    const margins = narrow ? [28, 28, 56, 28] : [44, 72, $("legend").offsetHeight + 36, 48];
    this.#view.fit(box, margins);
    this.#fitted = sizeOf(box);
  }

  /** Until the viewer steers, follow a site that grows or shrinks, but not every small step. */
  keepInSight(always = false) {
    const view = this.#view;
    const box = view.steered ? null : this.#bounds();
    if (box) {
      const outside = !view.sees(box[0], box[1], -8) || !view.sees(box[2], box[3], -8);
      const resized = Math.abs(Math.log(sizeOf(box) / this.#fitted)) > Math.log(REFIT_RATIO);
      if (always || outside || resized) this.fit(box);
    }
    this.redraw();
  }

  #bounds() {
    const site = this.#site;
    const points = site.layout.zones.flatMap((zone) => zone.polygon);
    for (const node of site.nodes) if (node.status !== "unlocated") points.push(node.position);
    const plan = this.#planBox();
    if (plan) points.push(plan.slice(0, 2), plan.slice(2));
    if (!points.length) return null;
    const extreme = (pick, axis) => points.reduce((far, p) => pick(far, p[axis]), points[0][axis]);
    return [extreme(Math.min, 0), extreme(Math.min, 1), extreme(Math.max, 0), extreme(Math.max, 1)];
  }

  #planBox() {
    const [{ plan }, image] = [this.#site, $("plan")];
    if (plan && image.getAttribute("src") !== plan.url) image.src = plan.url;
    if (!plan || !image.complete || !image.naturalWidth) return null;
    const [x, y] = plan.corner;
    return [x, y, x + plan.width, y + (plan.width * image.naturalHeight) / image.naturalWidth];
  }

  #resize() {
    const view = this.#view;
    Object.assign(view, { width: $("stage").clientWidth, height: $("stage").clientHeight });
    this.keepInSight(true);
    this.#draw();
  }

  #draw() {
    const [site, view, now] = [this.#site, this.#view, performance.now()];
    const gliding = site.glide(now);
    if (this.#groundIsOld) {
      drawGround(blank($("ground"), view), site, view, this.theme);
      this.#placePlan();
      const length = view.roundLength(50);
      setText($("scale"), length < 1 ? `${Math.round(length * 100)} cm` : `${length} m`);
      $("scale").style.width = `${length * view.scale}px`;
    }
    drawNodes(blank($("nodes"), view), site, view, this.theme, now);
    this.#pending = this.#groundIsOld = false;
    if (gliding) this.redraw({ ground: false });
  }

  #placePlan() {
    const [box, view, image] = [this.#planBox(), this.#view, $("plan")];
    image.hidden = !box;
    if (!box) return;
    const scale = ((box[2] - box[0]) * view.scale) / image.naturalWidth;
    image.width = image.naturalWidth;
    image.style.transform = `translate(${view.left(box[0])}px, ${view.top(box[3])}px) scale(${scale})`;
  }
}

const sizeOf = ([x0, y0, x1, y1]) => Math.max(x1 - x0, y1 - y0, 2);

/** Return a pen for an empty canvas, in CSS pixels. */
function blank(canvas, view) {
  const [width, height] = [view.width, view.height].map((n) => Math.round(n * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return pen;
}
