// The answer: as bars or a table, and a chosen row's course over time.

class ResultView {
  #result;
  #points = new Map();
  #trail = [];
  #amountName;
  #label;
  #asTable = false;
  #chart = new Chart(byId("trend"));

  constructor() {
    const on = (id, type, change) =>
      byId(id).addEventListener(type, (event) => {
        change(event);
        this.#render();
      });
    on("as-bars", "click", () => (this.#asTable = false));
    on("as-table", "click", () => (this.#asTable = true));
    on("amount", "change", (event) => (this.#amountName = event.target.value));
    on("rows", "pointerdown", (event) =>
      this.#choose(event.target.closest("tbody tr")?.sectionRowIndex),
    );
    on("rows", "keydown", (event) => this.#move(event));
  }

  update(frame) {
    for (const point of frame.points) this.#points.set(point.number, point);
    this.#trail = frame.trail.map((number) => this.#points.get(number));
    this.#points = new Map(this.#trail.map((point) => [point.number, point]));
    if (frame.result) {
      this.#result = frame.result;
      this.#render();
    } else if (!this.#result) {
      byId("course").hidden = true;
      setText(
        byId("no-rows"),
        frame.state === "running" ? "Waiting for the first answer" : "There was no answer",
      );
    }
  }

  get #amount() {
    const { amounts } = this.#result;
    return amounts.find((amount) => amount.name === this.#amountName) ?? amounts[0];
  }

  // Until one is chosen, the first.
  get #chosen() {
    return this.#label ?? this.#result.labels[0];
  }

  // An exact answer that came at once has no course to show.
  get #mayMove() {
    const labels = new Set(this.#result.labels);
    const early = this.#trail.slice(0, -1);
    return (
      this.#result.kind !== "exact" ||
      early.some((point) => point.labels.some((label) => labels.has(label)))
    );
  }

  #choose(row) {
    this.#label = this.#result?.labels[row] ?? this.#label;
  }

  #move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !this.#result) return;
    event.preventDefault();
    const row = this.#result.labels.indexOf(this.#chosen) + step;
    this.#choose(row);
    document
      .querySelector("#rows table:not([hidden]) tbody")
      .children[row]?.scrollIntoView({ block: "nearest" });
  }

  #render() {
    if (!this.#result) return;
    const { heading, caption, amounts, labels, windowed } = this.#result;
    const hasChart = amounts.length > 0 && labels.length > 0;
    const asTable = this.#asTable || !hasChart;
    setText(byId("heading"), heading);
    setText(byId("caption"), caption || (labels.length > 1 ? counted(labels.length, "row") : ""));
    setText(byId("no-rows"), "No rows");
    byId("no-rows").hidden = labels.length > 0;
    byId("tabs").hidden = !hasChart;
    byId("bars").hidden = asTable;
    byId("table").hidden = !asTable;
    byId("as-bars").ariaPressed = !asTable;
    byId("as-table").ariaPressed = asTable;
    byId("course").hidden = !hasChart || !(windowed || this.#mayMove);
    this.#renderAmounts();
    if (asTable) this.#renderTable();
    else this.#renderBars();
    if (!byId("course").hidden) this.#renderCourse();
  }

  #renderAmounts() {
    const select = byId("amount");
    select.hidden = this.#result.amounts.length < 2;
    fill(
      select,
      this.#result.amounts,
      () => element("option"),
      (option, { name, title }) => {
        if (option.value !== name) option.value = name;
        setText(option, title);
      },
    );
    if (this.#amount && select.value !== this.#amount.name) select.value = this.#amount.name;
  }

  #renderBars() {
    const { cells, margins, placed } = this.#amount;
    const [marks, zero] = placed;
    const create = () => {
      const track = element("div", "", element("span", "bar"), element("span", "whisker"));
      const cell = (className, ...children) => element("td", className, ...children);
      return element(
        "tr",
        "",
        cell("text"),
        cell("track", track),
        cell("number"),
        cell("number faint"),
      );
    };
    fill(byId("bars").tBodies[0], this.#result.labels, create, (row, label, at) => {
      const [name, track, value, margin] = row.children;
      const [bar, whisker] = track.firstElementChild.children;
      const [end, low, high] = marks[at];
      setText(name, (name.title = label));
      setText(value, cells[at]);
      setText(margin, margins[at]);
      stretch(bar, end, zero);
      stretch(whisker, low, high);
      row.ariaSelected = label === this.#chosen;
    });
  }

  #renderTable() {
    const { columns, labels } = this.#result;
    const fillRow = (row, tag, textOf) =>
      fill(
        row,
        columns,
        () => element(tag),
        (cell, column) => {
          cell.className = column.style;
          setText(cell, (cell.title = textOf(column)));
        },
      );
    fillRow(byId("table").tHead.rows[0], "th", (column) => column.title);
    fill(
      byId("table").tBodies[0],
      labels,
      () => element("tr"),
      (row, label, at) => {
        fillRow(row, "td", (column) => column.cells[at]);
        row.ariaSelected = label === this.#chosen;
      },
    );
  }

  #renderCourse() {
    const { labels, windowed } = this.#result;
    const { title, cells, margins } = this.#amount;
    const at = labels.indexOf(this.#chosen);
    setText(byId("course-heading"), windowed ? "By window" : "Over time");
    setText(byId("course-hint"), labels.length > 1 ? "choose a row to follow it" : "");
    setText(byId("chosen-label"), `${title} of ${this.#chosen}`);
    setText(byId("chosen-value"), cells[at] ?? "");
    setText(byId("chosen-margin"), margins[at] ?? "not among these rows now");
    if (windowed) this.#drawWindows();
    else this.#drawBand();
  }

  #markOf(point, label) {
    return point.marks[this.#amount.name]?.[point.labels.indexOf(label)];
  }

  #drawBand() {
    const points = this.#trail.filter((point) => this.#markOf(point, this.#chosen));
    const marks = points.map((point) => this.#markOf(point, this.#chosen));
    const ends = (end) =>
      marks.map((mark, at) =>
        points[at].kind === "exact" && marks[at - 1]?.[end] != null ? mark[0] : mark[end],
      );
    const [values, lows, highs] = [marks.map(([value]) => value), ends(1), ends(2)];
    const hasBand = lows.some((low) => low !== null);
    fillLegend(byId("series"), []);
    const options = () => {
      const edge = { stroke: paint("--accent", "55"), width: 1, points: { show: false } };
      return {
        scales: {
          x: { time: false, range: (_plot, first, last) => [first < last ? first : 0, last || 1] },
        },
        axes: [elapsedAxis(), amountAxis()],
        series: [
          {},
          {
            stroke: paint("--accent"),
            width: 2,
            points: { size: 5, space: 12, fill: paint("--accent") },
          },
          edge,
          edge,
        ],
        bands: [{ series: [3, 2], fill: paint("--accent", "26") }],
      };
    };
    const data = [points.map((point) => point.time), values, lows, highs];
    this.#chart.draw(`band ${hasBand}`, data, options, ({ data, cursor }) => {
      const [time, value, low, high] = data.map((series) => series[cursor.idx]);
      const bar =
        low == null || low === high ? "" : `\n${precise.format(low)} to ${precise.format(high)}`;
      return value != null && `${precise.format(value)} after ${duration(time)}${bar}`;
    });
  }

  // The largest few and the chosen one, in an order that keeps their colours still.
  #seriesLabels() {
    const totals = new Map();
    for (const { labels, marks } of this.#trail) {
      marks[this.#amount.name]?.forEach(([value], at) =>
        totals.set(labels[at], (totals.get(labels[at]) ?? 0) + Math.abs(value)),
      );
    }
    const ranked = [...totals.keys()].sort((one, other) => totals.get(other) - totals.get(one));
    return [...new Set([this.#chosen, ...ranked])].slice(0, SERIES_COLOURS).sort();
  }

  // Windows that are still open have only part of their rows, so their line is dashed.
  #drawWindows() {
    const labels = this.#seriesLabels();
    const trail = this.#trail;
    const valuesOf = (label, isShown) =>
      trail.map((point, at) =>
        isShown(point, trail[at + 1]) ? (this.#markOf(point, label)?.[0] ?? null) : null,
      );
    const closed = labels.map((label) => valuesOf(label, (point) => point.kind === "closed"));
    const open = labels.map((label) =>
      valuesOf(label, (point, next) => [point.kind, next?.kind].includes("open")),
    );
    const lines = (dash) =>
      labels.map((label, at) => {
        const stroke = paint(seriesColour(at));
        return {
          stroke,
          dash,
          width: label === this.#chosen ? 2.5 : 1.25,
          points: { size: 4, space: 14, fill: stroke },
        };
      });
    const options = () => ({
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: { y: { range: fromZero } },
      axes: [axis({ size: 26, space: 80, values: clockLabels }), amountAxis()],
      series: [{}, ...lines([]), ...lines([4, 4])],
    });
    fillLegend(
      byId("series"),
      labels.map((label, at) => [label, seriesColour(at)]),
    );
    const data = [trail.map((point) => point.time), ...closed, ...open];
    this.#chart.draw(JSON.stringify([labels, this.#chosen]), data, options, ({ data, cursor }) => {
      const [time, ...values] = data.map((series) => series[cursor.idx]);
      const shown = labels
        .map((label, at) => [label, values[at] ?? values[at + labels.length]])
        .filter(([, value]) => value != null);
      return (
        time != null &&
        [
          isoTime(time).slice(0, 19),
          ...shown.map(([label, value]) => `${precise.format(value)}  ${label}`),
        ].join("\n")
      );
    });
  }
}

function stretch(node, start, end) {
  node.hidden = start === null;
  node.style.left = `${100 * Math.min(start, end)}%`;
  node.style.width = `${100 * Math.abs(end - start)}%`;
}

const isoTime = (seconds) => new Date(seconds * 1000).toISOString().replace("T", " ");

function clockLabels(_plot, ticks, _axis, _space, step) {
  const [from, to] = step >= 86400 ? [0, 10] : [11, step >= 60 ? 16 : step >= 1 ? 19 : 22];
  return ticks.map((tick) => isoTime(tick).slice(from, to));
}
