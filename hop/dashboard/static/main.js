// The status of the run, its buttons, and the frames that the server sends.

const resultView = new ResultView();
let frame = JSON.parse(byId("frame").textContent);
let result;
let isStopping = false;
let isCutOff = false;

const address = (path) => path + location.search;

function show(next) {
  frame = next;
  result = frame.result ?? result;
  renderStatus();
  resultView.update(frame);
  renderEngine(frame);
}

function renderStatus() {
  const isRunning = frame.state === "running";
  const hasFailed = frame.state === "failed";
  const kindName = hasFailed ? "Failed" : (result?.kindName ?? (isRunning ? "Running" : "Stopped"));
  document.body.dataset.kind = hasFailed ? "failed" : (result?.kind ?? "none");
  document.title = `${isRunning && !frame.stream ? percent(frame.progress) : kindName} · HOP`;
  setText(byId("title"), frame.title);
  setText(byId("kind"), kindName);
  setText(
    byId("footing"),
    hasFailed
      ? result
        ? "Below is the last answer before the error"
        : ""
      : (result?.footing ?? "with no answer" + (isRunning ? " yet" : "")),
  );
  setText(byId("clock"), clockWords().filter(Boolean).join(" · "));
  setText(byId("error"), frame.error ?? "");
  byId("error").hidden = !frame.error;
  byId("progress").hidden = frame.stream;
  byId("progress").ariaValueNow = Math.floor(100 * frame.progress);
  setMeter(byId("progress"), frame.progress);
  fill(byId("notes"), result?.notes ?? [], () => element("li"), setText);
  renderButtons(isRunning && !isCutOff);
}

function clockWords() {
  const time = duration(frame.elapsed);
  if (isCutOff) return ["No connection to the run", `last heard at ${time}`];
  switch (frame.state) {
    case "running":
      return frame.stream
        ? [`Following for ${time}`]
        : [percent(frame.progress, 1), time, frame.timeLeft];
    case "done":
      return [`Finished in ${time}`];
    case "stopped":
      return [`Stopped${result?.stopReason ? ` by ${result.stopReason}` : ""} after ${time}`];
    default:
      return [`Failed after ${time}`];
  }
}

function renderButtons(isLive) {
  const stop = byId("stop");
  const keeps = frame.stream || (result && !frame.writing);
  stop.hidden = !isLive;
  stop.disabled = isStopping;
  setText(stop, isStopping ? "Stopping…" : keeps ? "Stop and keep answer" : "Cancel run");
  for (const format of ["csv", "jsonl"]) {
    byId(format).hidden = frame.writing;
    byId(format).disabled = !(frame.downloads || (result && isLive));
  }
}

async function stopRun() {
  isStopping = true;
  renderStatus();
  isStopping = await fetch(address("stop"), { method: "POST" }).then(
    ({ ok }) => ok,
    () => false,
  );
}

// The server has every row. A page that has outlasted it has the first ones, and their name says so.
async function fetchAnswer(format) {
  const response =
    location.protocol === "http:" &&
    location.search &&
    (await fetch(address(`answer.${format}`)).catch(() => null));
  if (!response?.ok) return frame.downloads?.[format];
  return [response.headers.get("Content-Disposition").split('"')[1], await response.blob()];
}

async function download(format) {
  const [name, content] = (await fetchAnswer(format)) ?? [];
  if (!name) return;
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(element("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function listen() {
  const events = new EventSource(address("events"));
  events.onmessage = ({ data }) => {
    isCutOff = false;
    show(JSON.parse(data));
    if (frame.state !== "running") events.close();
  };
  events.onerror = () => {
    isCutOff = true;
    renderStatus();
  };
}

byId("stop").addEventListener("click", stopRun);
for (const format of ["csv", "jsonl"])
  byId(format).addEventListener("click", () => download(format));
addEventListener("resize", () => renderEdges(frame.jobs));
show(frame);
if (frame.state === "running") listen();
