// Making and updating elements. Text only ever goes in as text.

const byId = (id) => document.getElementById(id);

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Children are reused, so that a click or a selection survives the next frame.
function fill(parent, items, create, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(create());
  items.forEach((item, at) => update(parent.children[at], item, at));
}

function fillLegend(list, entries) {
  fill(
    list,
    entries,
    () => element("li"),
    (item, [label, colour]) => {
      setText(item, label);
      item.style.setProperty("--swatch", `var(${colour})`);
    },
  );
}

const meter = () => element("div", "meter", element("i"));

function setMeter(node, share) {
  node.firstElementChild.style.width = `${100 * share}%`;
}

const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
const SERIES_COLOURS = 6;
const seriesColour = (at) => `--series-${at % SERIES_COLOURS}`;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 7,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const counted = (count, noun) => `${precise.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share, digits = 0) =>
  `${(Math.floor(share * 10 ** (2 + digits)) / 10 ** digits).toFixed(digits)}%`;

function duration(seconds) {
  if (seconds < 0.001) return "< 1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${+(bytes / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
