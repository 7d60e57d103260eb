// The heading, the tiles, the problems, the tables of sums and the settings.
{
  const { run, stats } = data;
  const total = (entries, field) => entries.reduce((sum, entry) => sum + entry[field], 0);
  const MAX_ENTRIES = 200;

  document.title = `${run.program} · ocannl-debug`;
  $("program").textContent = printable(run.program);
  $("ending").textContent = printable(data.ending);
  $("ending").classList.add(data.health);
  $("about").append(
    element("code", "", printable(data.command)),
    ...data.devices.map((device) => element("span", "", printable(`${device} (${data.backend})`))),
    element("span", "", `${data.started.slice(0, 19).replace("T", " ")} UTC`),
    element("span", "", `pid ${run.pid}`),
  );
  $("notices").append(...data.notices.map((notice) => element("p", "", `${printable(notice)}.`)));
  $("theme").onclick = () => {
    const style = document.documentElement.style;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    document.dispatchEvent(new Event("theme"));
  };

  const submitted = stats.submission_times ? " to submit" : "";
  const tile = (title, value, note) =>
    element("div", "tile", element("span", "hint", title), element("b", "", value), element("span", "hint", note));
  $("tiles").append(
    tile("Duration", time(stats.duration_ns), count(Object.keys(data.threads).length, "thread")),
    tile("Records", number(stats.records), count(total(stats.scopes, "count"), "scope")),
  );
  if (stats.calls.length) {
    const held = stats.growth.filter((holding) => !holding.pinned);
    $("tiles").append(
      tile("Driver calls", number(total(stats.calls, "count")), `${number(total(stats.calls, "failures"))} failed`),
      tile("Launches", number(total(stats.kernels, "count")), time(total(stats.kernels, "total_ns")) + (submitted || " in kernels")),
      tile("Copied", size(total(stats.copies, "bytes")), count(total(stats.copies, "count"), "copy", "copies")),
      tile("Peak memory", size(stats.peak_bytes), `${size(total(held, "bytes"))} held at the end`),
    );
  }

  const problems = records.filter((record) => record.alarm || record.label === "Warn");
  problems.sort((a, b) => b.alarm - a.alarm);
  $("problems").hidden = !problems.length;
  $("problem-count").textContent =
    problems.length > MAX_ENTRIES ? `the first ${MAX_ENTRIES} of ${number(problems.length)}` : number(problems.length);
  for (const record of problems.slice(0, MAX_ENTRIES)) {
    const row = element("div", "problem", element("pre", "", says(record)), siteLink(record.site), element("span", "number", timeTag(record.start)));
    row.onclick = () => select(record, "problems");
    $("problem-list").append(tinted(row, record.alarm ? "Error" : "Warn"));
  }

  /** A card of bars. An entry is its name (text or a link), a note, its amount and that as text. */
  function card(title, note, label, entries) {
    if (!entries.length) return;
    const largest = Math.max(1, entries[0][2]);
    const rows = entries.slice(0, MAX_ENTRIES).map(([name, remark, amount, text]) => {
      const share = element("span", "share");
      share.style.width = `${(100 * amount) / largest}%`;
      const isText = typeof name === "string";
      const heading = isText ? element("span", "", printable(name)) : name;
      const row = element("div", "entry", heading, element("span", "number", remark), element("span", "number", text), share);
      if (isText) heading.title = heading.textContent;
      if (isText && title !== "Copies") {
        row.classList.add("searchable");
        row.onclick = () => {
          $("search").value = heading.textContent;
          $("search").dispatchEvent(new Event("input"));
        };
      }
      return row;
    });
    if (entries.length > MAX_ENTRIES) rows.push(element("p", "entry", element("span", "", `and ${number(entries.length - MAX_ENTRIES)} more`)));
    const bar = element("div", "bar", element("h2", "", title), element("span", "hint", note));
    $("summary").append(tinted(element("section", "card", bar, element("div", "entries", ...rows)), label));
  }

  const times = (entries) => entries.map((it) => [it.name, `${number(it.count)} ×`, it.total_ns, time(it.total_ns)]);
  const holdings = (entries, sites) =>
    entries.map((it, index) => {
      const site = data.sites[sites[index]];
      const link = siteLink({ ...site, function: it.function, place: site?.place ?? printable(it.function || it.site) });
      return [link, count(it.buffers, it.pinned ? "pinned buffer" : "buffer"), it.bytes, size(it.bytes)];
    });
  card("Kernels", `total time${submitted}`, "Kernel", times(stats.kernels));
  card("Memory at its peak", `by call site, at ${time(stats.peak_ns)}`, "Memory", holdings(stats.at_peak, data.peakSites));
  card("Held at the end", "by call site", "Warn", holdings(stats.growth, data.growthSites));
  card("Scopes", "total time", "Other", times(stats.scopes));
  card("Copies", "by direction", "Memory", stats.copies.map((it) => [it.name, `${number(it.count)} ×`, it.bytes, size(it.bytes)]));
  card("Driver calls", "time on the host", "Queue", times(stats.calls));

  const settings = run.settings.toSorted((a, b) => b.is_set - a.is_set);
  $("setting-count").textContent = `${settings.filter((it) => it.is_set).length} set, of ${settings.length}`;
  for (const { key, value, origin, is_set } of settings) {
    const cells = [key, value, origin].map((text) => element("td", "", printable(text)));
    $("settings").lastChild.append(element("tr", is_set ? "set" : "", ...cells));
  }
}
