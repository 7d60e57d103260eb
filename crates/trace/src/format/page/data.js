// The runs as objects on one clock, and what the views tell each other.

const data = JSON.parse($("data").textContent);
const strings = data.strings.map(printable);
const { runs } = data, isJob = !!data.comparison;
/** The top of the tree: a node for each thread, or in a job for each run. */
const roots = [];
const records = [];

function heading(kind, name, run, parent) {
  const node = { kind, name: printable(name), text: "", result: "", run, parent, children: [], isHeading: true };
  (parent?.children ?? roots).push(node);
  return node;
}

for (const run of runs) {
  run.title = printable(run.title);
  run.end = run.offset + run.stats.duration_ns;
  run.node = isJob ? heading("run", `${run.title}  ${run.host ?? ""}`.trim(), run) : undefined;
  run.gap &&= run.gap.map((ns) => run.offset + ns);
  for (const point of run.memory) point[0] += run.offset;
  for (const [id, [name, bytes, site]] of Object.entries(run.buffers)) {
    run.buffers[id] = { name: strings[name], bytes, site: data.sites[site], run };
  }
  [run.atPeak, run.atEnd] = [run.atPeak, run.atEnd].map((ids) => ids.map((id) => run.buffers[id]));
  run.threadNodes = new Map();
  run.records = [];
  for (const [parentRow, threadId, own, duration, kind, texts, site, alarm, kernel, buffers] of run.rows) {
    if (!run.threadNodes.has(threadId)) {
      run.threadNodes.set(threadId, heading("thread", `T${threadId} ${run.threads[threadId] ?? ""}`, run, run.node));
    }
    const thread = run.threadNodes.get(threadId), start = run.offset + own;
    const parent = parentRow === null ? thread : run.records[parentRow];
    const record = {
      run, parent, thread, start, duration, kind, alarm,
      end: kind === "message" ? start : duration === null ? run.end : start + duration,
      label: strings[texts[0]], name: strings[texts[1]], text: strings[texts[2]], result: strings[texts[3]],
      site: data.sites[site],
      kernel: strings[kernel],
      buffers: buffers.map((id) => run.buffers[id]),
      depth: (parent.depth ?? 0) + 1,
      children: kind === "scope" ? [] : null,
    };
    // A buffer's first record is its allocation, if the page has that.
    for (const buffer of record.buffers) buffer.first ??= record;
    parent.children.push(record);
    run.records.push(record);
    records.push(record);
  }
}

/** Every node, in the order of the unfolded tree. */
const nodes = [];
for (const pending = roots.toReversed(); pending.length; ) {
  const node = pending.pop();
  node.order = nodes.push(node) - 1;
  for (const child of node.children?.toReversed() ?? []) pending.push(child);
}

/** Each problem has an occurrence in each run that had it. A run whose trace is lost has only a title. */
const problems = data.problems.listed;
const occurrences = problems.flatMap((problem) => problem.occurrences);
for (const problem of problems) {
  problem.colour = problem.standing === "taken" ? "Other" : problem.severity === "error" ? "Error" : "Warn";
  for (const it of problem.occurrences.flatMap((it) => [it, ...it.consequences])) {
    const run = runs[it.run], title = run?.title ?? printable(data.unread[it.run - runs.length]);
    Object.assign(it, { problem, run, title, text: strings[it.text], site: data.sites[it.site], record: run?.records[it.row] });
    it.time = it.time === null ? undefined : run.offset + it.time;
  }
  problem.first = largest(problem.occurrences, (it) => -(it.time ?? Infinity));
  for (const it of problem.occurrences) if (it.record) (it.record.occurrences ??= []).push(it);
}

const duration = runs.reduce((end, run) => Math.max(end, run.end), 0);
const submitted = runs.some((run) => run.stats.submission_times && run.stats.kernels.length) ? " to submit" : "";

/** One of the lists of `stats`, summed over the runs by name. */
function sums(list) {
  const byName = new Map();
  for (const { name, ...own } of runs.flatMap((run) => run.stats[list])) {
    const sum = byName.get(name) ?? { name: printable(name) };
    for (const field of ["count", "failures", "total_ns", "bytes"]) sum[field] = (sum[field] ?? 0) + own[field];
    byName.set(name, sum);
  }
  return [...byName.values()].sort((a, b) => b.bytes - a.bytes || b.total_ns - a.total_ns);
}

/** A record's duration, as `elapsed_times` asks. */
function elapsed(ns) {
  const [per, unit] =
    { seconds: [1e9, "s"], milliseconds: [1e6, "ms"], microseconds: [1e3, "µs"], nanoseconds: [1, "ns"] }[data.elapsedTimes] ?? [];
  return unit ? `${(ns / per).toFixed(per === 1 ? 0 : 3)} ${unit}` : "";
}

/** A time of `run`, as `time_tagged` asks. */
function timeTag(ns, run) {
  if (data.timeTagged === "elapsed") return (Math.floor(ns / 1e3) / 1e6).toFixed(6);
  if (data.timeTagged !== "clock") return "";
  const microseconds = Number(run.started.slice(20, 26)) + (ns - run.offset) / 1e3;
  return `${new Date(Date.parse(`${run.started.slice(0, 19)}Z`) + microseconds / 1e3).toISOString().slice(11, 23)}Z`;
}

/** What follows a record's text: its result, or that it has none yet. */
function outcome(record) {
  if (record.result) return ` ${record.kind === "call" ? "→" : "="} ${record.result}`;
  if (record.duration !== null) return "";
  return { call: " (in flight)", scope: " (still open)" }[record.kind] ?? "";
}

function says(record) {
  return record.kind === "message" ? record.text : `${record.name} ${record.text}`.trimEnd() + outcome(record);
}

/** The selected node, and the run whose threads, memory and settings are shown. */
const current = { node: null, run: runs.find((run) => run.records.length) ?? runs[0] };
const tell = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));
const on = (name, listener) => document.addEventListener(name, (event) => listener(event.detail));

function showRun(run) {
  if (!run || run === current.run) return;
  current.run = run;
  tell("run");
}

/** `how` may have the `occurrence` that it is selected for, and ask the timeline to `fit` it or to `stay`. */
function select(node, how = {}) {
  current.node = node ?? null;
  showRun(node?.run ?? how.occurrence?.run);
  tell("selected", how);
}

/** Brings the timeline and the tree into the window, and the keyboard to the tree. */
function reveal() {
  $("workspace").scrollIntoView({ block: "nearest" });
  $("tree").focus({ preventScroll: true });
  $("records").scrollIntoView({ block: "nearest" });
}

/** Selects by a key. The row may lie below the window, where no pointer could have reached it. */
function stepTo(node) {
  if (!node) return;
  select(node);
  $("records").scrollIntoView({ block: "nearest" });
}

function leadTo(node, how) {
  select(node, how);
  reveal();
}

/** Narrows the tree to the records that pass `test`. `more` may have `buffers` to show beside them. */
function list(title, test, more = {}) {
  tell("list", { title, test, ...more });
  reveal();
}

const listKernel = (name) => list(`Launches of ${name}`, (record) => record.kernel === name);
const listBuffer = (buffer) => list(`Uses of ${buffer.name}`, (record) => record.buffers.includes(buffer));

/** Lists the allocations of what `run` held at its peak or at its end: all, or one call site's. */
function listHeld(run, isPeak, site) {
  const buffers = (isPeak ? run.atPeak : run.atEnd).filter((it) => !site || it.site?.identity === site.identity);
  const holdings = isPeak ? run.stats.at_peak : run.stats.growth;
  const allocations = new Set(buffers.map((buffer) => buffer.first));
  const title = `Held at the ${isPeak ? "peak" : "end"}${site?.place ? ` by ${site.place}` : ""}`;
  showRun(run);
  list(title, (record) => allocations.has(record), {
    buffers,
    all: site?.holding ?? { buffers: total(holdings, "buffers"), bytes: total(holdings, "bytes") },
    moment: isPeak ? run.offset + run.stats.peak_ns : run.end,
  });
}
