// Everything that is said in words: the list, the details, the totals and the notices.

import { $, ago, fill, metres, setText } from "./dom.js";

const MOST_ROWS = 100;
const RANKS = [
  "suspect",
  "moving",
  "ambiguous",
  "silent",
  "located",
  "anchor",
  "unlocated",
  "stale",
];
const WORDS = { suspect: "suspect anchor", silent: "silent anchor", moving: "located, moving" };
const ADVICE = {
  suspect:
    "The ranges put this anchor elsewhere than the anchors file does. " +
    "Check whether it was moved, mistyped or swapped.",
  silent: "No ranges have come from this anchor lately. Check its power and its connection.",
  ambiguous:
    "Another position fits about as well. " +
    "A link to one more node, or height bounds, would settle it.",
  unlocated: "It has too few links to be placed, or none that lead to the rest of the site.",
  stale: "It is no longer heard. This is where it was last.",
};

const collator = new Intl.Collator(undefined, { numeric: true });
const count = (n) => n.toLocaleString("en");
const radius = (node) => `±${metres(Math.max(node.accuracy, 0.01))}`;
let sorted = { nodes: null, byName: [] };

/** Return the nodes that fit the search, the most notable first. */
export function listed(site, query) {
  if (sorted.nodes !== site.nodes) {
    const byName = [...site.nodes].sort((a, b) => collator.compare(a.id, b.id));
    sorted = { nodes: site.nodes, byName };
  }
  const ranks = Object.fromEntries(["exact", ...RANKS].map((look) => [look, []]));
  for (const node of sorted.byName) {
    const id = node.id.toLowerCase();
    const words = [node.status, node.look, node.zone?.toLowerCase()];
    if (id.includes(query) || (query.length > 2 && words.some((word) => word?.startsWith(query)))) {
      // A tag that stops and starts keeps its place in the list for as long as it has a trail.
      const walker = node.look === "located" && node.trail.length;
      ranks[id === query ? "exact" : walker ? "moving" : node.look].push(node);
    }
  }
  return Object.values(ranks).flat();
}

export function showList(nodes, searching) {
  fillRows($("rows"), nodes.slice(0, MOST_ROWS), (node) => {
    const vague = ["anchor", "unlocated", "stale"].includes(node.status);
    return [node, node.zone ?? "", vague ? node.status : radius(node)];
  });
  const more = nodes.length - MOST_ROWS;
  const nothing = searching && !nodes.length ? "Nothing matches." : "";
  setText($("rest"), more > 0 ? `and ${count(more)} more` : nothing);
}

export function showDetails(site) {
  const node = site.selected;
  $("details").hidden = !node;
  if (!node) return;
  setText($("name"), node.id);
  fill($("status"), [node], ["span", "i", "span"], ({ children: [dot, words] }) => {
    dot.className = `dot ${node.look}`;
    setText(words, WORDS[node.look] ?? node.look);
  });
  setText($("advice"), ADVICE[node.look] ?? "");
  const placed = node.status !== "unlocated";
  const { zones, floors } = site.layout;
  fillFacts($("facts"), [
    ...(placed ? Array.from(node.position, (value, axis) => ["xyz"[axis], metres(value)]) : []),
    node.accuracy > 0 && ["Accuracy, 95%", radius(node)],
    zones.length > 0 && ["Zone", node.zone ?? "none"],
    floors.length > 0 && ["Floor", floors[node.floor]?.name ?? "unknown"],
    node.moving && ["Speed", `${node.speed.toFixed(1)} m/s`],
    ["Links", count(node.links)],
    ["Heard", ago(node.silence)],
  ]);
  const links = site.links.filter(({ a, b }) => a === node || b === node);
  links.sort((one, other) => one.range - other.range);
  $("peers-title").hidden = !links.length;
  fillRows($("peers"), links.slice(0, MOST_ROWS), ({ a, b, range, residual, grade }) => {
    const text = Number.isNaN(residual) ? "" : `${residual >= 0.005 ? "+" : ""}${metres(residual)}`;
    return [a === node ? b : a, metres(range), text, grade > 0 ? "long" : grade < 0 ? "short" : ""];
  });
}

export function showTotals(site) {
  const { frame, nodes, findings } = site;
  const counts = {};
  for (const node of nodes) {
    for (const key of new Set([node.status, node.look])) counts[key] = (counts[key] ?? 0) + 1;
  }
  for (const element of document.querySelectorAll("[data-count]")) {
    setText(element, count(counts[element.dataset.count] ?? 0));
  }
  const { multiplicative, scale, offset } = findings.calibration;
  fillFacts($("totals"), [
    ["Nodes", count(nodes.length)],
    ["Links", count(frame.linkCount)],
    frame.linkCount > 0 && ["Residual", metres(frame.residual ?? NaN)],
    frame.linkCount > 0 &&
      (multiplicative ? ["Scale", scale.toFixed(2)] : ["Offset", metres(offset)]),
  ]);
}

export function showNotices(site, lost) {
  const { frame, layout, nodes, findings } = site;
  const [state, outage] = lost
    ? ["Disconnected", "The daemon does not answer. Trying again."]
    : frame.connected
      ? [frame.frame === "relative" && frame.linkCount ? "Live, relative frame" : "Live", ""]
      : ["No broker", "The daemon has no connection to its broker, so nothing here is current."];
  setText($("state"), state);
  $("state").className = outage ? "down" : "live";
  setText($("outage"), outage);
  $("outage").hidden = !outage;
  document.body.classList.toggle("offline", Boolean(outage));

  const { warnings } = findings;
  const [summary, list] = $("warnings").children;
  $("warnings").hidden = !warnings.length;
  setText(summary, `${warnings.length} warning${warnings.length > 1 ? "s" : ""}`);
  fill(list, warnings, ["p"], setText);

  const [title, help] = $("empty").children;
  $("empty").hidden =
    Boolean(outage) || nodes.some((node) => node.status !== "unlocated" && node.links);
  if ($("empty").hidden) return;
  setText(title, frame.linkCount ? "Nothing is placed yet" : "No ranges yet");
  setText(
    help,
    frame.linkCount
      ? "Ranges are arriving, but no node has links enough for a position."
      : `Nodes appear here once ranges arrive on localizer/${layout.site}/ranges/<id>, ` +
          "or from ESPresense if that is switched on.",
  );
}

export function showFloors(site) {
  const floors = site.layout.floors.map(({ name }, number) => ({ name, number })).reverse();
  $("floors").hidden = floors.length < 2;
  fill($("floors"), floors, ["button"], (button, { name, number }) => {
    setText(button, name);
    button.value = number;
    button.setAttribute("aria-pressed", number === site.floor);
  });
}

function fillRows(parent, items, describe) {
  fill(parent, items, ["button", "i", "bdi", "span", "span"], (row, item) => {
    const [node, middle, last, tone = ""] = describe(item);
    const [dot, ...cells] = row.children;
    Object.assign(row, { className: "row", value: node.id });
    dot.className = `dot ${node.look}`;
    cells[2].className = tone;
    [node.id, middle, last].forEach((text, n) => setText(cells[n], text));
  });
}

function fillFacts(parent, facts) {
  fill(parent, facts.filter(Boolean), ["div", "dt", "dd"], ({ children }, fact) => {
    fact.forEach((text, n) => setText(children[n], text));
  });
}
