// The engine at work: jobs, workers, backpressure, counters and alerts.

function renderJobs({ jobs, state }) {
  const create = () => {
    const name = element(
      "div",
      "name",
      element("span", "dot"),
      element("b"),
      element("span", "faint"),
    );
    return element("li", "job", element("div", "", name, element("div")), element("ol", "steps"));
  };
  fill(byId("jobs"), jobs, create, (row, job) => {
    const [[name, phases], steps] = [row.firstElementChild.children, row.lastElementChild];
    const facts = [
      job.reads.length && `reads job${job.reads.length > 1 ? "s" : ""} ${job.reads.join(", ")}`,
      job.rounds > 1 ? `${job.rounds} rounds` : job.tasks && counted(job.tasks, "task"),
      !job.done && !job.tasks && state === "running" && "waiting",
      !job.done && state !== "running" && job.phases && "stopped",
    ];
    row.style.setProperty("--accent", `var(${jobColour(job.label)})`);
    setText(name.children[1], `Job ${job.label}`);
    setText(name.children[2], facts.filter(Boolean).join(" · "));
    renderPhases(phases, job.phases ?? {});
    renderSteps(steps, job.steps);
  });
  byId("no-jobs").hidden = jobs.length > 0;
  renderEdges(jobs);
}

// None is like the amber and red of attempts that did not commit.
const JOB_COLOURS = [0, 1, 3, 5].map(seriesColour);
const jobColour = (label) =>
  label === null ? "--other" : JOB_COLOURS[(label - 1) % JOB_COLOURS.length];

function renderPhases(parent, phases) {
  const create = () => element("div", "phase", element("span"), meter(), element("span"));
  fill(parent, Object.entries(phases), create, ({ children }, [name, share]) => {
    setText(children[0], name);
    setMeter(children[1], share);
    setText(children[2], percent(share));
  });
}

function renderSteps(parent, steps) {
  const total = steps.reduce((sum, step) => sum + (step.seconds ?? 0), 0);
  const create = () =>
    element("li", "step", element("b"), element("span"), element("span"), meter());
  fill(parent, steps, create, ({ children }, { name, rows, bytes, seconds }) => {
    const amount =
      rows != null
        ? `${compact.format(rows)} row${rows === 1 ? "" : "s"}`
        : bytes
          ? size(bytes)
          : "";
    setText(children[0], name);
    setText(children[1], amount);
    setText(children[2], seconds == null ? "" : duration(seconds));
    setMeter(children[3], total && (seconds ?? 0) / total);
  });
}

// An edge to the next job runs straight down, and a longer one goes round by the left.
function renderEdges(jobs) {
  const svg = byId("edges");
  const rowOf = new Map(jobs.map((job, at) => [job.label, at]));
  const edges = jobs.flatMap((job, at) => job.reads.map((label) => [rowOf.get(label), at]));
  const swing = ([from, to]) => 7 * Math.min(4, to - from - 1) + 3 * (to > from + 1);
  byId("jobs").style.setProperty("--gutter", `${Math.max(0, ...edges.map(swing))}px`);
  const origin = svg.getBoundingClientRect();
  const centres = [...document.querySelectorAll(".job .dot")].map((dot) => {
    const { x, y, width } = dot.getBoundingClientRect();
    return [x + width / 2 - origin.x, y + width / 2 - origin.y];
  });
  fill(
    svg,
    edges,
    () => document.createElementNS(svg.namespaceURI, "path"),
    (path, edge) => {
      const [[x, top], [, bottom]] = edge.map((row) => centres[row]);
      const side = x - swing(edge);
      path.setAttribute(
        "d",
        `M${x} ${top}Q${side} ${top} ${side} ${top + 16}V${bottom - 16}Q${side} ${bottom} ${x} ${bottom}`,
      );
    },
  );
}

// In the order of `Outcome` in timeline.py.
const OUTCOMES = ["done", "running", "reporting", "abandoned", "failed"];
const LANE_HEIGHT = 26;

function spanColour([, , job, outcome]) {
  return { failed: "--failed", abandoned: "--so_far" }[OUTCOMES[outcome]] ?? jobColour(job);
}

class TimelineView {
  #lanes = [];
  #chart = new Chart(byId("timeline"));

  update({ lanes, elapsed }) {
    this.#lanes = lanes;
    byId("timeline").style.height =
      `${36 + Math.max(1, lanes.length) * (lanes.length > 16 ? 15 : LANE_HEIGHT)}px`;
    const names = lanes.map(({ worker, gone }) => (gone ? `${worker} (gone)` : worker));
    const options = () => ({
      scales: { x: { time: false }, y: { dir: -1, range: [0, Math.max(1, names.length)] } },
      axes: [
        elapsedAxis(),
        axis({
          splits: names.map((_name, at) => at + 0.5),
          values: () => names,
          size: widthOfLabels,
          grid: { show: false },
        }),
      ],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [(plot) => this.#paint(plot)] },
    });
    this.#chart.draw(
      names.join(),
      [
        [0, elapsed],
        [null, null],
      ],
      options,
      (plot) => this.#describe(plot),
    );
    this.#renderLegend();
  }

  #renderLegend() {
    const colours = new Map();
    for (const span of this.#lanes.flatMap((lane) => lane.spans)) {
      const [, , job, outcome] = span;
      const isOfJob = spanColour(span) === jobColour(job);
      colours.set(
        isOfJob ? (job === null ? "trials and previews" : `job ${job}`) : OUTCOMES[outcome],
        spanColour(span),
      );
    }
    const byName = ([one], [other]) =>
      other.startsWith("job") - one.startsWith("job") ||
      one.localeCompare(other, "en", { numeric: true });
    fillLegend(byId("outcomes"), [...colours].sort(byName));
  }

  // A span that stands for several attempts is as pale as its worker was idle.
  #paint(plot) {
    const { ctx } = plot;
    const colours = {};
    const pixel = uPlot.pxRatio;
    ctx.save();
    this.#lanes.forEach(({ spans }, at) => {
      const [top, bottom] = [at + 0.16, at + 0.84].map((y) => plot.valToPos(y, "y", true));
      for (const span of spans) {
        const [start, end, , outcome, busy] = span;
        const [left, right] = [start, end].map((time) =>
          Math.round(plot.valToPos(time, "x", true)),
        );
        const name = spanColour(span);
        ctx.fillStyle = colours[name] ??= colourOf(name);
        ctx.globalAlpha =
          OUTCOMES[outcome] === "running"
            ? 0.35
            : Math.max(0.25, 0.85 * Math.min(1, busy / (end - start) || 1));
        ctx.fillRect(
          left,
          top,
          Math.max(pixel, right - left - (right - left > 3 * pixel ? pixel : 0)),
          bottom - top,
        );
      }
    });
    ctx.restore();
  }

  #describe(plot) {
    const { left, top } = plot.cursor;
    const [earliest, latest] = [left - 2, left + 2].map((x) => plot.posToVal(x, "x"));
    const span = this.#lanes[Math.floor(plot.posToVal(top, "y"))]?.spans.find(
      ([start, end]) => start <= latest && end >= earliest,
    );
    if (!span) return null;
    const [, , job, outcome, busy, count, task] = span;
    const noun = OUTCOMES[outcome] === "reporting" ? "snapshot" : "attempt";
    const what = task === null ? counted(count, noun) : `task ${task}, ${OUTCOMES[outcome]}`;
    return `${job === null ? "Trial or preview" : `Job ${job}`}: ${what}\n${duration(busy)}`;
  }
}

const pressureChart = new Chart(byId("pressure"));

function renderPressure({ pressure, stream }) {
  const names = ["tasks waiting for reducers", "chunks unread"].slice(0, stream ? 2 : 1);
  const colours = [2, 3].map(seriesColour);
  const options = () => ({
    scales: {
      x: { time: false, range: (_plot, _first, last) => [0, last || 1] },
      y: { range: (_plot, _least, most) => [0, Math.max(2, Math.ceil(most))] },
    },
    axes: [
      elapsedAxis(),
      amountAxis({ space: 24, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 1e4, 1e5] }),
    ],
    series: [
      {},
      ...names.map((_name, at) => ({
        stroke: paint(colours[at]),
        fill: paint(colours[at], "26"),
        width: 1.5,
        points: { show: false },
      })),
    ],
  });
  fillLegend(
    byId("pressures"),
    names.map((name, at) => [name, colours[at]]),
  );
  pressureChart.draw(
    "levels",
    pressure.slice(0, 1 + names.length),
    options,
    ({ data, cursor }) =>
      cursor.idx != null &&
      names.map((name, at) => `${data[at + 1][cursor.idx].toFixed(1)} ${name}`).join("\n"),
  );
}

function renderPairs(id, pairs, tags) {
  const [rowTag, ...cellTags] = tags;
  fill(
    byId(id),
    pairs,
    () => element(rowTag, "", ...cellTags.map((tag) => element(tag))),
    (row, pair) => pair.forEach((text, at) => setText(row.children[at], text)),
  );
  byId(`no-${id}`).hidden = pairs.length > 0;
}

const timeline = new TimelineView();

function renderEngine(frame) {
  renderJobs(frame);
  timeline.update(frame);
  renderPressure(frame);
  renderPairs("counters", frame.counters, ["div", "dt", "dd"]);
  const alerts = frame.alerts.map(([time, text]) => [duration(time), text]);
  renderPairs("alerts", alerts.reverse(), ["li", "time", "span"]);
}
