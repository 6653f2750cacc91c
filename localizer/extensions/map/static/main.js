// Wires the feed, the map and the panels together.

import { $, metres, setText } from "./dom.js";
import { follow } from "./feed.js";
import { listed, showDetails, showFloors, showList, showNotices, showTotals } from "./panels.js";
import { Site } from "./site.js";
import { Stage } from "./stage.js";
import { watchTheme } from "./theme.js";
import { steer, View } from "./view.js";

const PANELS_EVERY_MS = 450;

export const site = new Site();
export const view = new View();
const stage = new Stage(site, view);
stage.theme = watchTheme($("theme"), () => stage.redraw());

const query = () => $("search").value.trim().toLowerCase();
let panelsDue = null;

function showPanels() {
  if (!site.frame) return;
  const nodes = listed(site, query());
  site.matches = query() ? new Set(nodes) : null;
  document.body.classList.toggle("searching", Boolean(query()));
  document.body.classList.toggle("chosen", Boolean(site.selected));
  showList(nodes, Boolean(query()));
  showDetails(site);
  showTotals(site);
  showFloors(site);
}

function refresh() {
  showPanels();
  stage.redraw();
}

function select(node, { seek = false } = {}) {
  site.selected = node ?? null;
  $("search").value = "";
  if (node?.floor >= 0) site.floor = node.floor;
  if (seek && node && site.shows(node) && (view.steered || site.nodes.length > 200)) {
    if (!view.steered) view.zoom(Math.sqrt(site.nodes.length / 100)); // until labels show
    view.moveTo(node.x, node.y);
  }
  refresh();
}

function hover(node) {
  if (node === site.hovered) return;
  site.hovered = node;
  $("nodes").classList.toggle("over", Boolean(node));
  stage.redraw({ ground: false });
}

steer(view, $("nodes"), {
  onTap: (spot) => select(stage.nodeAt(spot)),
  onFit: () => stage.fit(),
  onHover(spot) {
    hover(spot && stage.nodeAt(spot));
    setText(
      $("pointer"),
      spot
        ? view
            .pointAt(...spot)
            .map(metres)
            .join(", ")
        : "",
    );
  },
});

for (const rows of [$("rows"), $("peers")]) {
  const nodeOf = (event) => site.byId.get(event.target.value) ?? null;
  rows.onclick = (event) => nodeOf(event) && select(nodeOf(event), { seek: true });
  rows.onpointerover = (event) => hover(nodeOf(event));
  rows.onpointerleave = () => hover(null);
}
for (const box of document.querySelectorAll("[data-layer]")) {
  box.onchange = () => {
    site.layers[box.dataset.layer] = box.checked;
    stage.redraw();
  };
  box.onchange();
}
$("floors").onclick = ({ target }) => {
  if (target.value) site.floor = Number(target.value);
  refresh();
};
$("search").oninput = refresh;
$("search").onkeydown = ({ key }) => {
  const [first] = key === "Enter" && query() ? listed(site, query()) : [];
  if (!first) return;
  select(first, { seek: true });
  $("search").blur();
};
$("close").onclick = () => select(null);
$("zoom-in").onclick = () => view.zoom(1.5);
$("zoom-out").onclick = () => view.zoom(1 / 1.5);
$("fit").onclick = () => stage.fit();
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") select(null);
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
});

const phone = matchMedia("(max-width: 700px)");
phone.onchange = () => ($("legend").open = !phone.matches);
phone.onchange();

follow({
  onLayout(layout) {
    site.layout = layout;
    site.floor = Math.min(Math.max(site.floor, 0), layout.floors.length - 1);
    setText($("site"), layout.site);
    document.title = `${layout.site} · localizer`;
  },
  onFrame(frame) {
    const first = !site.frame;
    site.take(frame, performance.now());
    showNotices(site, false);
    if (first) showPanels();
    panelsDue ??= setTimeout(() => {
      panelsDue = null;
      showPanels();
    }, PANELS_EVERY_MS);
    stage.keepInSight(first);
  },
  onLost: () => showNotices(site, true),
});
