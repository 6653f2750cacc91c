// The upper canvas: ellipses, trails, nodes and their labels. It is drawn again as nodes glide.

import { TRAIL_MS } from "./site.js";

const ORDER = ["stale", "located", "ambiguous", "silent", "anchor", "suspect", "moving"];
const SIZES = { moving: 1.45, anchor: 1.2, silent: 1.2, suspect: 1.35 };
const DIAMONDS = ["anchor", "silent", "suspect"];
const HOLLOW = ["stale", "silent"];
const FREE = ["located", "ambiguous", "moving"];
const NOTABLE = [...DIAMONDS, "ambiguous", "moving"];
const MOST_ELLIPSES = 400;
const MOST_TRAILS = 100;
const MOST_LABELS = 120;
const CELL_PX = 7;
const TURN = 2 * Math.PI;

const sprites = new Map();

export function drawNodes(pen, site, view, theme, now) {
  const groups = Object.fromEntries(ORDER.map((look) => [look, []]));
  for (const node of site.nodes) {
    if (site.shows(node) && view.sees(node.x, node.y, 40)) groups[node.look].push(node);
  }
  const seen = Object.values(groups).flat(); // the most notable last, and so on top
  const room = spacing(seen, view);
  const radius = Math.round(2 * Math.min(Math.max(room / 9, 2), 4.5)) / 2;
  const picked = [site.selected, site.hovered].filter((node) => node && site.shows(node));

  if (site.layers.ellipses) {
    const wide = seen.filter((node) => node.major * view.scale > radius + 2);
    for (const node of new Set([...wide.slice(-MOST_ELLIPSES), ...picked])) {
      drawEllipse(pen, node, view, colourOf(node.look, theme));
    }
  }
  if (site.layers.trails) {
    const walkers = site.nodes.filter((node) => node.trail.length && site.shows(node));
    const near = walkers.filter((node) => view.sees(node.x, node.y, 600)).slice(0, MOST_TRAILS);
    drawTrails(pen, near, view, theme.moving, now);
  }
  for (const node of groups.ambiguous.slice(0, MOST_ELLIPSES)) {
    drawAlternative(pen, node, view, theme.ambiguous, radius);
  }
  const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
  for (const [look, nodes] of Object.entries(groups)) {
    const sprite = spriteOf(look, radius * (SIZES[look] ?? 1), theme);
    const side = sprite.width / devicePixelRatio;
    for (const node of nodes) {
      pen.globalAlpha = !site.matches || site.matches.has(node) ? 1 : 0.2;
      const [left, top] = [view.left(node.x) - side / 2, view.top(node.y) - side / 2];
      if (node.moving) pen.drawImage(sprite, left, top, side, side);
      else pen.drawImage(sprite, snap(left), snap(top), side, side);
    }
  }
  pen.globalAlpha = 1;
  pen.lineWidth = 2;
  for (const node of [...groups.suspect, ...picked]) {
    pen.strokeStyle = colourOf(node.look, theme);
    pen.beginPath();
    pen.arc(view.left(node.x), view.top(node.y), radius + 7, 0, TURN);
    pen.stroke();
  }
  const named = site.layers.labels ? seen.reverse() : [];
  const few = seen.length <= 30; // then the devices are what the viewer came for, not the anchors
  const isStrong = (node) => node.trail.length > 0 || (few ? FREE : NOTABLE).includes(node.look);
  const notable = (node) => room > 55 || (room > 18 && isStrong(node));
  const wanted = named.filter(site.matches ? (node) => site.matches.has(node) : notable);
  wanted.sort((a, b) => isStrong(b) - isStrong(a));
  drawLabels(pen, picked, wanted, view, theme, radius, isStrong);
}

/** Return the usual distance between neighbours, in pixels. */
function spacing(nodes, view) {
  let [x0, y0, x1, y1] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y } of nodes) {
    [x0, y0, x1, y1] = [Math.min(x0, x), Math.min(y0, y), Math.max(x1, x), Math.max(y1, y)];
  }
  const side = (length) => Math.max(length * view.scale, 200);
  return Math.sqrt((side(x1 - x0) * side(y1 - y0)) / nodes.length);
}

function colourOf(look, theme) {
  return theme[look] ?? theme.anchor;
}

function spriteOf(look, radius, theme) {
  const key = [look, radius, theme.dark, devicePixelRatio].join();
  if (!sprites.has(key)) {
    const sprite = document.createElement("canvas");
    sprite.width = sprite.height = 2 * Math.ceil((1.3 * radius + 2) * devicePixelRatio);
    const pen = sprite.getContext("2d");
    pen.translate(sprite.width / 2, sprite.width / 2);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.rotate(TURN / 8);
    const blot = (size, colour) => {
      pen.fillStyle = colour;
      pen.beginPath();
      if (DIAMONDS.includes(look))
        pen.roundRect(-0.9 * size, -0.9 * size, 1.8 * size, 1.8 * size, 1.5);
      else pen.arc(0, 0, size, 0, TURN);
      pen.fill();
    };
    blot(radius + 1.5, theme.paper);
    blot(radius, colourOf(look, theme));
    if (HOLLOW.includes(look)) blot(0.58 * radius, theme.paper);
    sprites.set(key, sprite);
  }
  return sprites.get(key);
}

function drawEllipse(pen, node, view, colour) {
  const axes = [node.major * view.scale, node.minor * view.scale];
  pen.beginPath();
  pen.ellipse(view.left(node.x), view.top(node.y), ...axes, -node.angle, 0, TURN);
  pen.fillStyle = pen.strokeStyle = colour;
  pen.globalAlpha = 0.1;
  if (axes[1] < view.height / 3) pen.fill(); // a vast one would only tint the whole map
  pen.globalAlpha = 0.45;
  pen.lineWidth = 1 / devicePixelRatio;
  pen.stroke();
}

function drawTrails(pen, nodes, view, colour, now) {
  const fades = 6;
  pen.strokeStyle = colour;
  pen.lineWidth = nodes.length > 20 ? 1 / devicePixelRatio : 2.25;
  pen.lineJoin = "round";
  for (const node of nodes) {
    let fade = null;
    for (const { x, y, at = now } of [...node.trail, node]) {
      const age = Math.min(Math.floor((fades * Math.max(now - at, 0)) / TRAIL_MS), fades - 1);
      if (fade !== null) pen.lineTo(view.left(x), view.top(y));
      if (age === fade) continue;
      if (fade !== null) pen.stroke();
      fade = age;
      pen.globalAlpha = 0.75 * (1 - fade / fades);
      pen.beginPath();
      pen.moveTo(view.left(x), view.top(y));
    }
    pen.stroke();
  }
}

function drawAlternative(pen, node, view, colour, radius) {
  const [left, top] = [view.left(node.alternative[0]), view.top(node.alternative[1])];
  pen.strokeStyle = colour;
  pen.globalAlpha = 0.7;
  pen.lineWidth = 1;
  pen.setLineDash([3, 3]);
  pen.beginPath();
  pen.moveTo(view.left(node.x), view.top(node.y));
  pen.lineTo(left, top);
  pen.stroke();
  pen.setLineDash([]);
  pen.beginPath();
  pen.arc(left, top, radius, 0, TURN);
  pen.stroke();
}

/** Label the picked nodes, and as many of the wanted as can be without overlap. */
function drawLabels(pen, picked, wanted, view, theme, radius, isStrong) {
  const taken = new Set();
  let count = 0;
  pen.lineWidth = 3;
  pen.lineJoin = "round";
  pen.strokeStyle = theme.paper;
  for (const node of new Set([...picked, ...wanted.slice(0, 3 * MOST_LABELS)])) {
    const ringed = picked.includes(node) || node.look === "suspect";
    const strong = ringed || isStrong(node);
    const text = node.id.length > 28 ? `${node.id.slice(0, 27)}…` : node.id;
    const font = `${strong ? "600 12px" : "11px"} ${theme.font}`;
    if (pen.font !== font) pen.font = font;
    const width = pen.measureText(text).width;
    const gap = radius + (ringed ? 11 : SIZES[node.look] ? 7 : 5);
    const [middle, top] = [view.left(node.x), view.top(node.y)];
    const left = middle + gap + width < view.width ? middle + gap : middle - gap - width;
    const cells = cellsUnder(left, top - 5, left + width, top + 5);
    if (cells.some((cell) => taken.has(cell))) continue;
    for (const cell of cells) taken.add(cell);
    pen.fillStyle = strong ? theme.ink : theme.muted;
    pen.strokeText(text, left, top + 0.5);
    pen.fillText(text, left, top + 0.5);
    if (++count === MOST_LABELS) break;
  }
}

function cellsUnder(left, top, right, bottom) {
  const cells = [];
  for (let column = Math.floor(left / CELL_PX); column * CELL_PX < right; column++) {
    for (let row = Math.floor(top / CELL_PX); row * CELL_PX < bottom; row++) {
      cells.push(column * 4096 + row);
    }
  }
  return cells;
}
