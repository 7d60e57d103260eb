// The list of problems, each with what followed from it folded beneath. This runs last, as it selects the first error.
{
  const leader = (occurrence, className, ...children) => button(className, () => leadTo(occurrence.record, { occurrence }), ...children);
  const headline = (occurrence) => element("span", "words", occurrence.text.split("\n")[0]);
  const times = (n) => element("span", "number", n > 1 && `${number(n)} ×`);
  const byTitle = (a, b) => a.title.localeCompare(b.title, "en", { numeric: true });
  const when = (it) => element("span", "number", it.time !== undefined && timeTag(it.time, it.run));

  /** Its items are made when it is first opened: a job may have one for each rank under each problem. */
  function folded(title, items) {
    const details = element("details", "", element("summary", "", title));
    details.addEventListener("toggle", () => details.append(roving(element("div", "folded", ...items()), "button")), { once: true });
    return details;
  }

  function rowOf(problem) {
    const { first, occurrences, source } = problem, { failures, consequences } = first;
    const stated = first.text.match(/\n --> (.*)/)?.[1];
    const site = source ? { place: printable(source.place), url: source.url } : stated ? { place: stated } : first.site;
    const quoted = source?.lines[source.line - source.first];
    const lead = leader(
      first, "lead", headline(first), problem.standing === "taken" && element("span", "pill plain", "taken by the program"),
      times(total(occurrences, "count")), when(first), quoted && element("code", "", printable(quoted.trim())),
    );
    const effects = `${failures ? `${count(failures, "call")} failed` : count(consequences.length, "report")} because of it`;
    const row = element(
      "div", "problem", lead, siteLink(site),
      problem.ranks && folded(`On ${printable(problem.ranks)}`, () =>
        occurrences.toSorted(byTitle).map((it) => leader(it, "lead", element("b", "", it.title), headline(it), times(it.count), when(it)))),
      consequences.length && folded(effects + (isJob ? `, on ${first.title}` : ""), () =>
        consequences.map((it) => leader(it, "lead", headline(it), times(it.count), when(it)))),
    );
    return tinted(row, problem.colour);
  }

  // What the summary says besides its findings: what was checked, and what was not.
  const remarks = new Set(runs.flatMap((run) => run.summary?.split("\n  = ").slice(1) ?? []).filter((line) => !/^(\d+ × |and \d+ more)/.test(line)));
  $("remarks").append(...[...remarks].slice(0, 20).map((line) => element("span", "", printable(line))));
  $("problems").hidden = !problems.length && !remarks.size;
  const { total: all } = data.problems;
  $("problem-count").textContent = !all ? "none" : all > problems.length ? `the first ${problems.length} of ${number(all)}` : "";
  $("problem-list").append(...problems.map(rowOf));
  roving($("problem-list"), ".problem");

  const gravest = problems.find((problem) => problem.colour === "Error")?.first;
  if (gravest) select(gravest.record, { occurrence: gravest });
}
