// Light or dark: as the system says, until the viewer chooses the other.

const COLOURS = [
  "paper",
  "grid",
  "ink",
  "muted",
  "anchor",
  "located",
  "moving",
  "ambiguous",
  "stale",
  "suspect",
  "fits",
  "long",
  "short",
];
const KEY = "localizer-theme";

/** Return the colours for the canvas. They change in place, and `onChange` is then called. */
export function watchTheme(button, onChange) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const theme = {};
  const apply = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    const style = getComputedStyle(document.body);
    for (const name of COLOURS) theme[name] = style.getPropertyValue(`--${name}`);
    Object.assign(theme, { dark, font: style.fontFamily });
    onChange();
  };
  button.onclick = () => {
    apply(!theme.dark);
    remembered((store) => {
      if (theme.dark === system.matches) store.removeItem(KEY);
      else store.setItem(KEY, theme.dark);
    });
  };
  system.onchange = () => {
    const chosen = remembered((store) => store.getItem(KEY));
    apply(chosen ? chosen === "true" : system.matches);
  };
  system.onchange();
  return theme;
}

function remembered(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a page inside another's frame may be refused storage
  }
}
