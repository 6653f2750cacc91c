// What the page knows of the site, and what the viewer has chosen to see of it.

export const TRAIL_MS = 20000;
const CHI_95 = 2.448; // sigmas to the edge of a 95% ellipse
const LONGEST_GLIDE_MS = 1000;

export class Site {
  layout = { site: "", zones: [], floors: [], plan: null };
  frame = null;
  findings = { warnings: [], calibration: null };
  nodes = [];
  byId = new Map();
  links = [];
  floor = -1; // the one on show, if there are any
  layers = {};
  selected = null;
  hovered = null;
  matches = null; // the nodes that a search has found
  #takenAt = -Infinity;
  #glideMs = 0;
  #gliding = [];

  take(frame, now) {
    this.frame = frame;
    if (frame.ids) this.#enrol(frame.ids);
    this.glide(now);
    const gap = now - this.#takenAt;
    this.#takenAt = now;
    this.#glideMs = Math.min(gap, LONGEST_GLIDE_MS);
    this.#gliding = [];
    this.nodes.forEach((node, row) => this.#read(node, row, now, gap < TRAIL_MS / 4));
    if (frame.linkEnds) this.#readFindings(frame);
    for (const node of this.nodes) node.look = lookOf(node);
  }

  /** Bring moving nodes part of the way to their positions. Say if any has further to go. */
  glide(now) {
    const share = Math.min(Math.max((now - this.#takenAt) / this.#glideMs, 0), 1);
    for (const node of this.#gliding) {
      node.x = node.from[0] + share * (node.position[0] - node.from[0]);
      node.y = node.from[1] + share * (node.position[1] - node.from[1]);
    }
    return share < 1 && this.#gliding.length > 0;
  }

  shows(node) {
    return node.status !== "unlocated" && (node.floor < 0 || node.floor === this.floor);
  }

  get zones() {
    const floor = this.layout.floors[this.floor];
    return this.layout.zones.filter((zone) => {
      if (!floor) return true;
      if (zone.floor) return zone.floor === floor.name;
      return !zone.height || (zone.height[0] < floor.height[1] && zone.height[1] > floor.height[0]);
    });
  }

  get plan() {
    return this.layout.floors[this.floor]?.plan ?? this.layout.plan;
  }

  #enrol(ids) {
    this.nodes = ids.map((id) => this.byId.get(id) ?? { id, x: NaN, y: NaN, trail: [] });
    this.byId = new Map(this.nodes.map((node) => [node.id, node]));
    this.selected = this.byId.get(this.selected?.id) ?? null;
    this.hovered = this.byId.get(this.hovered?.id) ?? null;
    this.links = this.links.filter(({ a, b }) => this.byId.has(a.id) && this.byId.has(b.id));
  }

  #read(node, row, now, continuous) {
    const { frame, layout } = this;
    const part = (array) => array.subarray(row * frame.dim, (row + 1) * frame.dim);
    const wasMoving = node.moving;
    node.status = layout.statuses[frame.status[row]];
    node.position = part(frame.position).slice();
    node.alternative = node.status === "ambiguous" ? part(frame.alternative) : null;
    node.accuracy = frame.accuracy[row];
    node.moving = frame.moving[row] === 1;
    node.speed = node.moving ? Math.hypot(...part(frame.velocity)) : 0;
    node.links = frame.links[row];
    node.silence = frame.silence[row];
    node.zone = layout.zones[frame.zone?.[row]]?.name;
    node.floor = frame.floor?.[row] ?? -1;
    const [xx, xy, yy] = frame.covariance.subarray(3 * row, 3 * row + 3);
    const spread = Math.hypot((xx - yy) / 2, xy);
    node.major = CHI_95 * Math.sqrt((xx + yy) / 2 + spread);
    node.minor = CHI_95 * Math.sqrt(Math.max((xx + yy) / 2 - spread, 0));
    node.angle = Math.atan2(2 * xy, xx - yy) / 2;

    const [x, y] = node.position;
    if (!continuous || Number.isNaN(x)) node.trail = [];
    while (node.trail[0]?.at < now - TRAIL_MS) node.trail.shift();
    if ((node.moving || wasMoving) && continuous && !Number.isNaN(node.x + x)) {
      node.from = [node.x, node.y];
      node.trail.push({ x: node.x, y: node.y, at: now });
      this.#gliding.push(node);
    } else {
      node.x = x;
      node.y = y;
    }
  }

  #readFindings(frame) {
    const suspect = new Set(frame.suspect);
    const silent = new Set(frame.silent);
    for (const node of this.nodes) {
      node.suspect = suspect.has(node.id);
      node.silent = silent.has(node.id);
    }
    this.findings = { warnings: frame.warnings, calibration: frame.calibration };
    this.links = Array.from(frame.linkRange, (range, k) => ({
      a: this.nodes[frame.linkEnds[2 * k]],
      b: this.nodes[frame.linkEnds[2 * k + 1]],
      range,
      residual: frame.linkResidual[k],
      grade: gradeOf(frame.linkResidual[k] / frame.linkSigma[k]),
    }));
  }
}

function lookOf(node) {
  if (node.status === "anchor") return node.suspect ? "suspect" : node.silent ? "silent" : "anchor";
  return node.status === "located" && node.moving ? "moving" : node.status;
}

/** From -2 (far too short) through 0 (it fits) to 2 (far too long). */
function gradeOf(sigmas) {
  const size = Math.abs(sigmas);
  return size > 6 ? 2 * Math.sign(sigmas) : size > 3 ? Math.sign(sigmas) : 0;
}
