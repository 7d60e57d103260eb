// The tree of records. Only the rows in view are elements, so its length costs nothing to scroll.
{
  const ROW = 24, INDENT = 14, MAX_INDENT = 24, OPEN_AT_FIRST = 400;
  const tree = $("tree"), roots = [...threads.values()], hidden = new Set();
  const group = (record) => (CHANNELS.includes(record.label) ? record.label : "Log");
  let visible = [], selected = null, term = "", marks = null;

  /** Marks the records that pass the search and the chips, and the scopes that lead to them. */
  function filter() {
    term = $("search").value.trim().toLowerCase();
    const terms = [term && [term, "i"], ...data.highlights.map((it) => [printable(it), ""])].filter(Boolean);
    const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    marks = terms.map(([text, flags]) => new RegExp(literal(text), `g${flags}`));

    let matches = 0;
    for (const node of [...roots, ...records]) node.leads = false;
    for (const record of records) {
      const text = () => (record.searched ??= `${says(record)}\n${record.site?.place ?? ""}`.toLowerCase());
      record.matches = !hidden.has(group(record)) && (!term || text().includes(term));
      // What is inside a match can be unfolded, though it does not match itself.
      record.inside = !!term && (record.parent.matches || record.parent.inside);
      if (!record.matches) continue;
      matches++;
      for (let node = record.parent; node && !node.leads; node = node.parent) node.leads = true;
    }
    for (const node of [...roots, ...records]) node.openInSearch = node.leads;
    $("match-count").textContent = term ? count(matches, "match", "matches") : "";
    layOut();
  }

  const isOpen = (node) => (term ? node.openInSearch : node.open);
  const setOpen = (node, open) => (node[term ? "openInSearch" : "open"] = open);
  const passes = (node) => node.leads || node.matches || (node.inside && !hidden.has(group(node)));

  function layOut() {
    visible = [];
    for (const pending = roots.toReversed(); pending.length; ) {
      const node = pending.pop();
      if (!passes(node)) continue;
      visible.push(node);
      if (isOpen(node)) for (let i = (node.children?.length ?? 0) - 1; i >= 0; i--) pending.push(node.children[i]);
    }
    $("rows").style.height = `${visible.length * ROW}px`;
    render();
  }

  /** `text` as nodes, with the search term and the highlights marked. */
  function marked(text) {
    const found = marks.flatMap((mark) => [...text.matchAll(mark)]).sort((a, b) => a.index - b.index);
    const nodes = [];
    let end = 0;
    for (const { index, 0: match } of found) {
      if (index < end) continue;
      nodes.push(text.slice(end, index), element("mark", "", match));
      end = index + match.length;
    }
    return [...nodes, text.slice(end)];
  }

  function rowOf(node, index) {
    const oneLine = (text) => marked(text.slice(0, 400).replaceAll("\n", " ⏎ "));
    const words = element("span", "says", element("span", "twisty"));
    if (node.kind !== "message") words.append(element(node.children ? "b" : "span", "", ...oneLine(node.name)), " ");
    words.append(...oneLine(node.text + outcome(node)));
    if (node.children?.length && !isOpen(node)) words.append(element("i", "", ` ${number(node.children.length)} inside`));
    words.style.paddingLeft = `${Math.min(Math.max(node.depth - 1, 0), MAX_INDENT) * INDENT}px`;

    const row = element("div", "row", words);
    if (node.kind === "thread") {
      row.classList.add("thread");
    } else {
      const tag = timeTag(node.start);
      row.prepend(...(tag ? [element("span", "time", tag)] : []), tinted(element("span", "label", node.label), node.label));
      row.append(element("span", "took", node.duration === null ? "" : elapsed(node.duration)), siteLink(node.site));
    }
    row.classList.toggle("alarm", !!node.alarm);
    row.classList.toggle("selected", node === selected);
    Object.assign(row, { role: "treeitem", ariaLevel: node.depth + 1, ariaSelected: node === selected });
    if (node.children?.length) row.ariaExpanded = isOpen(node);
    row.style.top = `${index * ROW}px`;
    row.onclick = (event) => {
      if (event.target.closest("a[href]")) return;
      // The second click of two undoes the first one's folding, and zooms the timeline.
      if (node.children) setOpen(node, !isOpen(node));
      select(node, event.detail === 2 ? "fit" : "tree");
    };
    return row;
  }

  function render() {
    const start = Math.max(0, Math.floor(tree.scrollTop / ROW) - 10);
    const rows = visible.slice(start, start + Math.ceil(tree.clientHeight / ROW) + 20);
    $("rows").replaceChildren(...rows.map((node, index) => rowOf(node, start + index)));
  }

  function showDetail(record) {
    $("detail").hidden = record.kind === "thread";
    if (record.kind === "thread") return;
    const took = record.duration === null ? "" : `, for ${time(record.duration)}`;
    const frames = record.site?.stack.length ? record.site.stack.map((id) => data.sites[id]) : [record.site];
    $("detail").replaceChildren(
      element("pre", "", ...marked(says(record))),
      element("p", "", `On ${record.thread.name} at ${time(record.start)}${took}`),
      ...frames.filter((site) => site?.place).map((site) => element("p", "", `${printable(site.function)} `, siteLink(site))),
    );
  }

  onSelect((record) => {
    selected = record;
    if (!passes(record)) {
      $("search").value = "";
      hidden.clear();
      for (const chip of $("chips").children) chip.ariaPressed = true;
      filter();
    }
    for (let node = record.parent; node; node = node.parent) setOpen(node, true);
    showDetail(record);
    layOut();
    const top = visible.indexOf(record) * ROW;
    if (top < tree.scrollTop || top + ROW > tree.scrollTop + tree.clientHeight) tree.scrollTop = top - tree.clientHeight / 2;
  });

  tree.onkeydown = (event) => {
    const index = visible.indexOf(selected), canFold = selected?.children?.length;
    const fold = (open) => (setOpen(selected, open), selected);
    const next = {
      ArrowDown: () => visible[index + 1],
      ArrowUp: () => visible[index - 1],
      ArrowRight: () => canFold && fold(true),
      ArrowLeft: () => (canFold && isOpen(selected) ? fold(false) : selected?.parent),
      Home: () => visible[0],
      End: () => visible.at(-1),
    }[event.key]?.();
    if (!next) return;
    event.preventDefault();
    select(next, "tree");
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target === $("search")) return;
    event.preventDefault();
    $("search").focus();
  };
  $("search").oninput = () => {
    tree.scrollTop = 0;
    filter();
  };
  for (const [id, open] of [["expand", true], ["collapse", false]]) {
    $(id).onclick = () => {
      for (const record of records) setOpen(record, open);
      for (const root of roots) setOpen(root, true);
      layOut();
    };
  }
  const present = new Set(records.map(group));
  for (const name of [...CHANNELS, "Log"].filter((name) => present.size > 1 && present.has(name))) {
    const chip = tinted(element("button", "", name), name);
    chip.ariaPressed = true;
    chip.onclick = () => {
      if (!hidden.delete(name)) hidden.add(name);
      chip.ariaPressed = !hidden.has(name);
      filter();
    };
    $("chips").append(chip);
  }

  // A short run starts unfolded. A long one shows its first scope, and the way to each highlight.
  const isHighlighted = (record) => data.highlights.some((it) => says(record).includes(printable(it)));
  for (const record of records) {
    record.open = records.length <= OPEN_AT_FIRST;
    if (isHighlighted(record)) for (let node = record.parent; node && !node.open; node = node.parent) node.open = true;
  }
  for (let node = roots[0]; node; node = node.children.find((child) => child.children)) node.open = true;
  tree.onscroll = render;
  new ResizeObserver(render).observe(tree);
  filter();
}
