// The cards of sums beside the tree. Each entry leads to the records behind it.
{
  const MAX_ENTRIES = 200;

  /** `describe` gives an item's name, a remark, its amount and that as text, an action, and perhaps a second line. */
  function card(title, note, label, items, describe) {
    const entries = items.slice(0, MAX_ENTRIES).map(describe);
    const rows = entries.map(({ name, remark, amount, text, action, more }) => {
      const share = element("span", "share"), words = element("span", "name", name);
      share.style.width = `${(100 * Math.max(amount, 0)) / Math.max(1, entries[0].amount)}%`;
      words.title = name;
      const parts = [words, element("span", "number", remark), element("span", "number", text)];
      return element("div", "entry", action ? button("sum", action, ...parts) : element("div", "sum", ...parts), share, more);
    });
    const rest = items.length > MAX_ENTRIES && element("p", "hint", `and ${number(items.length - MAX_ENTRIES)} more`);
    const bar = element("div", "bar", element("h2", "", title), element("span", "hint", note));
    const section = element("section", "card", bar, roving(element("div", "entries", ...rows, rest), ".entry"));
    return Object.assign(tinted(section, label), { hidden: !items.length, ariaLabel: title });
  }

  const timing = (it) => ({ name: it.name, remark: `${number(it.count)} ×`, amount: it.total_ns, text: time(it.total_ns) });
  const named = (kind, words) => (it) => ({
    ...timing(it),
    action: () => list(`${words} ${it.name}`, (record) => record.kind === kind && record.name === it.name),
  });

  const launches = runs.flatMap((run) => run.slowest.map(([name, ns, row, timed]) => ({ name: strings[name], ns, timed, run, record: run.records[row] })));
  const slowestOf = Map.groupBy(launches, (launch) => launch.name);
  function kernel(it) {
    const own = slowestOf.get(it.name) ?? [], slowest = largest(own, (launch) => launch.ns);
    const words = slowest && `slowest ${time(slowest.ns)}${isJob ? `, on ${slowest.run.title}` : ""}`;
    // A launch that was refused or never measured would only lower the mean.
    const more = slowest && element(
      "div", "spread number", element("span", "", `mean ${time(it.total_ns / total(own, "timed"))}`),
      slowest.record ? button("link", () => leadTo(slowest.record, { fit: true }), words) : words,
    );
    return { ...timing(it), action: () => listKernel(it.name), more };
  }

  const holding = (run, isPeak) => (it, index) => {
    const site = { ...data.sites[(isPeak ? run.peakSites : run.growthSites)[index]], holding: it };
    const name = site.place ?? printable(it.function || it.site), action = () => listHeld(run, isPeak, site);
    return { name, remark: count(it.buffers, it.pinned ? "pinned buffer" : "buffer"), amount: it.bytes, text: size(it.bytes), action };
  };
  const memory = element("div", "group");
  const showMemory = () => {
    const { run } = current, whose = isJob ? `${run.title}, ` : "";
    memory.replaceChildren(
      card("Memory at its peak", `${whose}by call site, at ${time(run.offset + run.stats.peak_ns)}`, "Memory", run.stats.at_peak, holding(run, true)),
      card("Held at the end", `${whose}by call site`, "Warn", run.stats.growth, holding(run, false)),
    );
  };
  on("run", showMemory);
  if (current.run) showMemory();

  $("summary").append(
    card("Kernels", `total time${submitted}`, "Kernel", sums("kernels"), kernel),
    memory,
    card("Scopes", "total time", "Other", sums("scopes"), named("scope", "Scopes called")),
    card("Copies", "by direction", "Memory", sums("copies"), (it) => ({ ...timing(it), amount: it.bytes, text: size(it.bytes) })),
    card("Driver calls", "time on the host", "Queue", sums("calls"), named("call", "Calls of")),
  );
}
