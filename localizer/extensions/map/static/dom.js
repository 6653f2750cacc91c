// Filling the page. Whatever comes from the site goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children.map((child) => document.createElement(child)));
  return element;
}

/** Give a parent one child for each item. Children are reused, so a click or a focus survives. */
export function fill(parent, items, tags, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(make(...tags));
  items.forEach((item, n) => update(parent.children[n], item, n));
}

export function metres(value) {
  return `${value <= -0.005 ? "−" : ""}${Math.abs(value).toFixed(2)} m`;
}

export function ago(seconds) {
  if (!Number.isFinite(seconds)) return "never";
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const [length, name] = units.find(([length]) => seconds >= 2 * length) ?? [];
  return length ? `${Math.floor(seconds / length)} ${name} ago` : "just now";
}
