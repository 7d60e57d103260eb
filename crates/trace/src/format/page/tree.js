// The tree of records. Only the rows in view are elements, so its length costs nothing to scroll.
{
  const ROW = 24, INDENT = 14, MAX_INDENT = 24, OPEN_AT_FIRST = 400, LONGEST = 400, BEFORE_MATCH = 12;
  const tree = $("tree");
  /** `place` is a node and its distance from the top of the view. A search returns there when it is cleared. */
  let visible = [], place = null;

  const isOpen = (node) => (search.isActive ? node.openInSearch : node.open);
  const setOpen = (node, open) => (node[search.isActive ? "openInSearch" : "open"] = open);
  const passes = (node) =>
    node.leads || node.matches || (node.isHeading ? !search.isActive : node.inside && !search.hidden.has(group(node)));

  function openPathTo(node) {
    for (let above = node.parent; above; above = above.parent) setOpen(above, true);
  }

  function layOut() {
    visible = [];
    for (const pending = roots.toReversed(); pending.length; ) {
      const node = pending.pop();
      if (!passes(node)) continue;
      visible.push(node);
      if (isOpen(node)) for (let i = (node.children?.length ?? 0) - 1; i >= 0; i--) pending.push(node.children[i]);
    }
    $("rows").style.height = `${visible.length * ROW}px`;
  }

  /** The index of `node`, or if that is out of sight, of the row after it. */
  const indexOf = (node) => first(visible, (it) => it.order >= node.order);

  /** The selected row if it is in view, or else the top one. */
  function placeNow() {
    const top = (node) => indexOf(node) * ROW - tree.scrollTop, { node } = current;
    const isInView = node && visible[indexOf(node)] === node && top(node) >= 0 && top(node) < tree.clientHeight;
    const anchor = isInView ? node : visible[Math.floor(tree.scrollTop / ROW)];
    return anchor && { node: anchor, top: top(anchor) };
  }

  function scrollToRow(node) {
    const top = indexOf(node) * ROW;
    if (top < tree.scrollTop || top + ROW > tree.scrollTop + tree.clientHeight) tree.scrollTop = top - (tree.clientHeight - ROW) / 2;
  }

  /** What a row says, from its start or else from just before the first match. */
  function wordsOf(node, isFromMatch) {
    const text = node.isHeading ? node.name : says(node);
    const skipped = isFromMatch ? Math.max(0, text.search(search.pattern) - BEFORE_MATCH) : 0;
    const own = node === current.node && !node.isHeading ? subjects(node) : [];
    const names = own.map(({ name, action }) => ({ pattern: patternOf(name, { exact: true }), action }));
    const part = (from, to) => marked(text.slice(from, to).replaceAll("\n", " ⏎ "), names);
    const bold = node.children && !skipped ? Math.min(node.name.length, LONGEST) : 0;
    const words = element("span", "says", element("span", "twisty"), skipped && "…", bold && element("b", "", ...part(0, bold)));
    words.append(...part(skipped + bold, skipped + LONGEST));
    if (node.children?.length && !isOpen(node)) words.append(element("i", "", ` ${number(node.children.length)} inside`));
    const depth = node.isHeading ? Number(!!node.parent) : Math.min(node.depth - 1, MAX_INDENT);
    words.style.paddingLeft = `${depth * INDENT}px`;
    return words;
  }

  function rowOf(node, index) {
    const row = element("div", "row", wordsOf(node)), isSelected = node === current.node;
    if (node.isHeading) {
      row.classList.add("thread");
    } else {
      const tag = timeTag(node.start, node.run), link = siteLink(node.site);
      // Rows come and go, so Tab must never stop in one. The panel below has the same link.
      link.tabIndex = -1;
      link.firstChild?.replaceChildren(...marked(link.textContent));
      row.prepend(...(tag ? [element("span", "time", tag)] : []), tinted(element("span", "label", node.label), node.label));
      row.append(element("span", "took", node.duration === null ? "" : elapsed(node.duration)), link);
    }
    if (node.occurrences) tinted(row, node.occurrences[0].problem.colour).classList.add("flagged");
    row.classList.toggle("alarm", !!node.alarm);
    row.classList.toggle("selected", isSelected);
    const ariaLevel = (node.depth ?? 0) + 1 + Number(isJob && node.kind !== "run");
    Object.assign(row, { id: `row-${node.order}`, role: "treeitem", ariaLevel, ariaSelected: isSelected });
    if (node.children?.length) row.ariaExpanded = !!isOpen(node);
    row.style.top = `${index * ROW}px`;
    row.onclick = (event) => {
      // The second click of two undoes the first one's folding, and zooms the timeline.
      if (event.target.closest("a[href], .link")) return;
      if (node.children) setOpen(node, !isOpen(node));
      select(node, { fit: event.detail === 2 });
    };
    // That second click may land on a name, which the first has just made a link.
    row.addEventListener("click", (event) => {
      if (event.detail !== 2 || !event.target.closest(".link")) return;
      event.stopPropagation();
      select(node, { fit: true });
    }, true);
    return row;
  }

  function render() {
    const start = Math.max(0, Math.floor(tree.scrollTop / ROW) - 10);
    const shown = visible.slice(start, start + Math.ceil(tree.clientHeight / ROW) + 20), rows = shown.map((node, index) => rowOf(node, start + index));
    $("rows").replaceChildren(...rows);
    tree.setAttribute("aria-activedescendant", shown.includes(current.node) ? `row-${current.node.order}` : "");
    const hidesMatch = (node, index) => {
      const words = rows[index].querySelector(".says"), at = search.pattern && node.matches ? says(node).search(search.pattern) : -1;
      if (at <= BEFORE_MATCH) return false;
      const mark = [...words.querySelectorAll("mark")].find((it) => it.textContent.search(search.pattern) === 0);
      return !mark || mark.getBoundingClientRect().right > words.getBoundingClientRect().right - 16;
    };
    // Every row is measured before any is changed, so that the browser lays them out once.
    shown.map(hidesMatch).forEach((hides, index) => hides && rows[index].querySelector(".says").replaceWith(wordsOf(shown[index], true)));
  }

  on("filtered", ({ wasActive }) => {
    const here = placeNow(), isCleared = wasActive && !search.isActive;
    if (!wasActive) place = here;
    else if (place?.wasSelected) place = here?.node === place.node ? here : { node: place.node, top: 0 };
    if (isCleared && place) openPathTo(place.node);
    layOut();
    const keeps = search.isActive ? current.node?.matches && !search.pattern && here?.node === current.node && here : place;
    tree.scrollTop = keeps ? indexOf(keeps.node) * ROW - keeps.top : 0;
    render();
  });

  on("selected", () => {
    const { node } = current;
    if (node && !passes(node)) clearFilters();
    // What is selected during a search is the place from then on.
    if (node && search.isActive) place = { node, wasSelected: true };
    if (node) openPathTo(node);
    layOut();
    if (node) scrollToRow(node);
    render();
  });

  const move = (by) => stepTo(visible[current.node ? clamp(indexOf(current.node) + by - Number(by > 0 && !visible.includes(current.node)), 0, visible.length - 1) : 0]);
  const page = () => Math.floor(tree.clientHeight / ROW) - 1;
  function fold(open) {
    setOpen(current.node, open);
    stepTo(current.node);
  }
  onKeys(tree, {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    PageDown: () => move(page()),
    PageUp: () => move(-page()),
    ArrowRight: () => current.node?.children?.length && (isOpen(current.node) ? move(1) : fold(true)),
    ArrowLeft: () => (current.node?.children?.length && isOpen(current.node) ? fold(false) : stepTo(current.node?.parent)),
    Home: () => stepTo(visible[0]),
    End: () => stepTo(visible.at(-1)),
  });
  for (const [id, open] of [["expand", true], ["collapse", false]]) {
    $(id).onclick = () => {
      for (const node of nodes) setOpen(node, open || node.kind === "thread");
      layOut();
      render();
    };
  }

  // A short run starts unfolded. A long one shows its first scope, and the way to each highlight.
  for (const node of nodes) node.open = node.kind === "thread" || (node.kind !== "run" && node.run.records.length <= OPEN_AT_FIRST);
  for (const record of records) if (highlights.some((pattern) => says(record).search(pattern) >= 0)) openPathTo(record);
  for (let node = isJob ? null : roots[0]; node; node = node.children.find((child) => child.children)) node.open = true;
  tree.onscroll = render;
  let height = Infinity;
  new ResizeObserver(() => {
    // A selected row that was in view stays there.
    const top = current.node && passes(current.node) ? indexOf(current.node) * ROW - tree.scrollTop : -1;
    if (top >= 0 && top < height) scrollToRow(current.node);
    height = tree.clientHeight;
    render();
  }).observe(tree);
  filter();
}
