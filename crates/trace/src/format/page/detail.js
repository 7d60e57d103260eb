// The panel below the tree: the selected record in full, its problem with the kernel's source, or a list of buffers.

/** What a record names that can be listed: its kernel and its buffers. */
function subjects(record) {
  const kernel = record.kernel && { name: record.kernel, action: () => listKernel(record.kernel), colour: "Kernel" };
  const buffers = record.buffers.map((it) => ({ ...it, action: () => listBuffer(it), colour: "Memory" }));
  return [kernel, ...buffers].filter(Boolean);
}

{
  const panel = $("detail");

  function show(...parts) {
    panel.replaceChildren(...parts.filter(Boolean));
    panel.hidden = !panel.children.length;
    panel.scrollTop = 0;
    const mark = panel.querySelector("mark");
    if (mark) panel.scrollTop = mark.offsetTop - panel.clientHeight / 2;
  }

  function source({ place, url, line, first, lines, isLost }) {
    const rows = lines.map((text, index) =>
      element(first + index === line ? "strong" : "span", "", element("span", "number", `${first + index}`), printable(text)));
    const lost = isLost && element("p", "", "The file is gone or has changed, so this is only the line that the finding quotes.");
    return element("div", "source", siteLink({ place: printable(place), url }), element("pre", "", ...rows), lost);
  }

  function report({ problem, text, title, record, run }) {
    const [headline, ...rest] = text.split("\n"), quote = problem.source && source(problem.source);
    // The excerpt stands in for the place and the line that the text quotes.
    const notes = (quote ? rest.slice(2) : rest).map((line) => element("span", "", line.replace(/^ {1,2}(?=[=|-])/, "")));
    const lost = !record && element("p", "", run ? "Its record is not in this page." : `The trace of ${title} cannot be read.`);
    const words = element("div", "", element("pre", "notes", ...notes), lost);
    return tinted(element("div", "report", element("pre", "headline", headline), quote, words), problem.colour);
  }

  function showRecord(record, occurrence) {
    const took = record.duration === null ? "" : `, for ${time(record.duration)}`;
    const frames = record.site?.stack.length ? record.site.stack.map((index) => data.sites[index]) : [record.site];
    const places = frames.filter((site) => site?.place).map((site) =>
      element("span", "", printable(site.function) !== site.place && `${printable(site.function)} `, siteLink(site)));
    const chips = subjects(record).map(({ name, bytes, action, colour }) => {
      const chip = button("chip", action, element("span", "name", name), bytes && element("span", "number", size(bytes)));
      return Object.assign(tinted(chip, colour), { title: `List the uses of ${name}` });
    });
    const all = record.occurrences ?? [], reports = all.includes(occurrence) ? [occurrence, ...all.filter((it) => it !== occurrence)] : all;
    const thread = `${isJob ? `${record.run.title}, ` : ""}${record.thread.name}`;
    show(
      element("pre", "record", ...marked(says(record))),
      element("p", "facts", ...chips, element("span", "", `On ${thread} at ${time(record.start)}${took}`), ...places),
      ...reports.filter((it) => it.text !== says(record) && it.text.includes("\n")).map(report),
    );
  }

  function showBuffers({ title, buffers, all, moment }) {
    const rows = buffers.map((buffer) => element(
      "div", "buffer", button("link name", () => listBuffer(buffer), buffer.name), element("span", "number", size(buffer.bytes)), siteLink(buffer.site),
    ));
    const some = buffers.length < all.buffers ? `. These are the largest ${number(buffers.length)}` : "";
    const words = `${title}, at ${time(moment)}: ${size(all.bytes)} in ${count(all.buffers, "buffer")}${some}`;
    show(element("h3", "", words), roving(element("div", "buffers", ...rows), ".buffer"));
  }

  function showSelected({ occurrence = null } = {}) {
    if (current.node && !current.node.isHeading) showRecord(current.node, occurrence);
    else show(occurrence && report(occurrence));
  }
  on("selected", showSelected);
  on("list", (listing) => listing.buffers && showBuffers(listing));
  on("filtered", () => {
    if (panel.querySelector(".buffers") && !search.listing?.buffers) showSelected();
    panel.querySelector(".record")?.replaceChildren(...marked(says(current.node)));
  });
}
