// A job's table of runs: how each ended, and where it stood then. Those that stand out come first.
if (isJob) {
  const { comparison } = data, errorsOf = Map.groupBy(occurrences.filter((it) => it.problem.colour === "Error"), (it) => it.run);
  const TAGS = [["failedFirst", "failed first", "bad"], ["slowest", "slowest", "plain"], ["slowestOnDevice", "slowest device", "plain"]];
  const tagsOf = (run) => TAGS.filter(([field]) => runs[comparison[field]] === run);
  const cell = (className, ...children) => element("span", className, ...children);

  function rowOf(run) {
    const { standing, device_ns } = comparison.runs[runs.indexOf(run)];
    const stood = printable([...standing.scopes, standing.record ?? ""].join(" > ") + (standing.in_flight ? " (in flight)" : ""));
    const last = run.records.findLast((it) => it.kind === "call" && it.duration === null) ?? run.records.at(-1);
    const numbers = [number(errorsOf.get(run)?.length ?? 0), time(run.end), time(device_ns), size(run.stats.peak_bytes)];
    run.row = button(
      "rank", () => leadTo(last ?? run.node),
      cell("", element("b", "", run.title), ...tagsOf(run).map(([, words, health]) => cell(`pill ${health}`, words))),
      cell("", printable(run.host ?? "")), cell(run.health === "bad" ? "failed" : "", printable(run.ending)),
      ...numbers.map((it) => cell("number", it)), Object.assign(cell("last", stood), { title: stood }),
    );
    return run.row;
  }

  const weight = (run) => TAGS.indexOf(tagsOf(run)[0]) + 1 || TAGS.length + (run.health === "good" ? 2 : 1);
  const titles = ["Run", "Host", "Ending", "Errors", "Ends at", "On device", "Peak", "Where it stood"];
  $("ranks").hidden = !runs.length;
  $("rank-list").append(
    element("div", "rank hint", ...titles.map((title, index) => cell(index > 2 && index < 7 ? "number" : "", title))),
    ...runs.toSorted((a, b) => weight(a) - weight(b)).map(rowOf),
  );
  roving($("rank-list"), "button");
  const markCurrent = () => runs.forEach((run) => (run.row.ariaCurrent = run === current.run));
  on("run", markCurrent);
  markCurrent();
}
