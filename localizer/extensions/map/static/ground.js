// The lower canvas: grid, zones and links. It is drawn again only on news or a change of view.

const GRID_PX = 70;
const MOST_LINKS = 2500; // with more in sight, those that fit are a haze, and are left out
const HUES = [215, 160, 35, 275, 345, 190, 95];

export function drawGround(pen, site, view, theme) {
  drawGrid(pen, view, theme);
  if (site.layers.zones && site.layout.zones.length) drawZones(pen, site, view, theme);
  drawLinks(pen, site, view, theme);
}

function drawGrid(pen, view, theme) {
  const step = view.roundLength(GRID_PX);
  const text = (n) => String(Number((n * step).toFixed(3))).replace("-", "−");
  const [x0, y1] = view.pointAt(0, 0);
  const [x1, y0] = view.pointAt(view.width, view.height);
  const marks = [];
  pen.fillStyle = theme.grid;
  for (let n = Math.ceil(x0 / step); n * step < x1; n++) {
    const left = Math.round(view.left(n * step));
    pen.fillRect(left, 0, 1, view.height);
    if (left > 30) marks.push([text(n), left + 4, 10]);
  }
  for (let n = Math.ceil(y0 / step); n * step < y1; n++) {
    const top = Math.round(view.top(n * step));
    pen.fillRect(0, top, view.width, 1);
    if (top > 30) marks.push([text(n), 5, top - 7]);
  }
  pen.font = `10px ${theme.font}`;
  pen.fillStyle = theme.stale;
  for (const mark of marks) pen.fillText(...mark);
}

function drawZones(pen, site, view, theme) {
  const hues = new Map(site.layout.zones.map(({ name }, n) => [name, HUES[n % HUES.length]]));
  const anchors = site.nodes
    .filter((node) => node.status === "anchor" && site.shows(node))
    .map(({ x, y }) => [view.left(x), view.top(y)]);
  pen.font = `600 11.5px ${theme.font}`;
  pen.lineWidth = 1;
  for (const { name, polygon } of site.zones.reverse()) {
    const corners = polygon.map(([x, y]) => [view.left(x), view.top(y)]);
    const colour = (alpha, light = 55) => `hsl(${hues.get(name)} 60% ${light}% / ${alpha})`;
    pen.beginPath();
    for (const corner of corners) pen.lineTo(...corner);
    pen.closePath();
    pen.fillStyle = colour(0.09);
    pen.fill();
    pen.strokeStyle = colour(0.55);
    pen.stroke();
    const label = zoneLabel(pen, name, corners, anchors);
    pen.fillStyle = colour(1, theme.dark ? 70 : 34);
    if (label) pen.fillText(name, ...label);
  }
}

/** Return a spot for a name inside a zone, in a left corner or the middle, clear of anchors. */
function zoneLabel(pen, name, corners, anchors) {
  const width = pen.measureText(name).width;
  const corner = (down) => corners.reduce((a, b) => (a[0] - b[0] <= down * (a[1] - b[1]) ? a : b));
  const mean = (axis) => corners.reduce((sum, point) => sum + point[axis], 0) / corners.length;
  const spots = [
    [corner(-1)[0] + 9, corner(-1)[1] + 15],
    [corner(1)[0] + 9, corner(1)[1] - 14],
    [mean(0) - width / 2, mean(1)],
  ].filter(([x, y]) => {
    const inside = (left) => pen.isPointInPath(left * devicePixelRatio, y * devicePixelRatio);
    return inside(x - 3) && inside(x + width + 3);
  });
  const covers = ([x, y], [left, top]) =>
    Math.abs(top - y) < 14 && left > x - 50 && left < x + width + 8;
  return spots.find((spot) => !anchors.some((anchor) => covers(spot, anchor))) ?? spots[0];
}

function drawLinks(pen, site, view, theme) {
  const { selected } = site;
  const resting = (node) => site.shows(node) && !node.moving;
  let links = site.layers.links ? site.links : [];
  links = links.filter(({ a, b }) => {
    return (view.sees(a.x, a.y, 200) || view.sees(b.x, b.y, 200)) && resting(a) && resting(b);
  });
  for (const least of [1, 2, 3]) {
    if (links.length > MOST_LINKS) links = links.filter(({ grade }) => Math.abs(grade) >= least);
  }
  const stroke = (some, alphas, width) => {
    pen.lineWidth = width;
    for (const grade of [0, 1, -1, 2, -2]) {
      pen.strokeStyle = grade > 0 ? theme.long : grade < 0 ? theme.short : theme.fits;
      pen.globalAlpha = alphas[Math.abs(grade)];
      pen.beginPath();
      for (const { a, b } of some.filter((link) => link.grade === grade)) {
        pen.moveTo(view.left(a.x), view.top(a.y));
        pen.lineTo(view.left(b.x), view.top(b.y));
      }
      pen.stroke();
    }
    pen.globalAlpha = 1;
  };
  const own = site.links.filter(({ a, b }) => {
    return (a === selected || b === selected) && resting(a) && resting(b);
  });
  // Lines one device pixel wide are drawn many times faster than any others.
  const faint = Math.min(devicePixelRatio, 2) * (own.length ? 0.45 : 1);
  stroke(links, [0.2 * faint, 0.3 * faint, 0.55 * faint], 1 / devicePixelRatio);
  stroke(own, [0.85, 0.85, 1], 1.5);
}
