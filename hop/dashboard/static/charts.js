// uPlot charts that fit their boxes, follow the theme, and say what is under the pointer.

const AXIS_FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const ELAPSED_STEPS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600,
  43200, 86400, 604800,
];
const darkTheme = matchMedia("(prefers-color-scheme: dark)");

class Chart {
  #box;
  #tip = element("div", "tip");
  #plot;
  #shape;

  constructor(box) {
    this.#box = box;
    this.#tip.hidden = true;
    new ResizeObserver(() => this.#plot?.setSize(this.#size)).observe(box);
    darkTheme.addEventListener("change", () => this.#plot?.redraw());
  }

  // It is built anew only when its `shape` changes. `describe` gives the tip's text, if any.
  draw(shape, data, options, describe) {
    if (this.#plot && shape === this.#shape) return this.#plot.setData(data);
    this.#plot?.destroy();
    const { hooks, ...given } = options();
    const common = {
      ...this.#size,
      padding: [10, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, setScale: false } },
      hooks: { ...hooks, setCursor: [(plot) => this.#showTip(plot, describe)] },
    };
    this.#plot = new uPlot({ ...common, ...given }, data, this.#box);
    this.#plot.over.append(this.#tip);
    this.#shape = shape;
  }

  get #size() {
    return { width: this.#box.clientWidth, height: this.#box.clientHeight };
  }

  #showTip(plot, describe) {
    const { left, top } = plot.cursor;
    const text = left >= 0 && describe(plot);
    this.#tip.hidden = !text;
    if (!text) return;
    setText(this.#tip, text);
    const isFarRight = left > plot.over.clientWidth / 2;
    this.#tip.style.left = `${isFarRight ? left - 12 - this.#tip.offsetWidth : left + 12}px`;
    this.#tip.style.top = `${top - this.#tip.offsetHeight / 2}px`;
  }
}

const paint =
  (name, alpha = "") =>
  () => {
    const colour = colourOf(name);
    return alpha ? colour + alpha : colour;
  };

function axis(options) {
  const grid = { stroke: paint("--line"), width: 1 };
  return { font: AXIS_FONT, stroke: paint("--faint"), grid, ticks: { show: false }, ...options };
}

function elapsedAxis() {
  const label = (seconds, step) => {
    if (step < 60) return `${+seconds.toFixed(2)} s`;
    return step < 3600 ? `${seconds / 60} min` : `${seconds / 3600} h`;
  };
  const values = (_plot, ticks, _axis, _space, step) => ticks.map((tick) => label(tick, step));
  return axis({ size: 26, space: 70, incrs: ELAPSED_STEPS, values });
}

// Ticks have as many digits as tell them apart, and the axis is as wide as they need.
function amountAxis(options) {
  const values = (_plot, ticks, _axis, _space, step) => {
    const largest = Math.max(...ticks.map(Math.abs), step);
    const digits = Math.min(17, Math.ceil(Math.log10(largest / step)) + 2);
    const notation =
      largest >= 1e15 || largest < 1e-4
        ? "scientific"
        : largest >= 1e4 && digits < 7
          ? "compact"
          : "standard";
    return ticks.map(
      new Intl.NumberFormat("en", { notation, maximumSignificantDigits: digits }).format,
    );
  };
  return axis({ values, space: 36, size: widthOfLabels, ...options });
}

const widthOfLabels = (_plot, labels) =>
  12 + 7 * Math.max(2, ...(labels ?? []).map((label) => label.length));
const fromZero = (_plot, least, most) =>
  uPlot.rangeNum(Math.min(0, least), Math.max(0, most) || 1, 0.1, true);
