// Which records the tree shows: those that pass the search, a list of uses, and the channels' chips.

/** `matches` are in the tree's order. `listing` is what `list` was given, while that narrows the tree. */
const search = { pattern: null, listing: null, hidden: new Set(), matches: [], isActive: false };
const searchBox = /** @type {HTMLInputElement} */ ($("search"));
const group = (record) => (CHANNELS.includes(record.label) ? record.label : "Log");

/** Finds `text`. An exact one must have its case, and must not be part of a longer word or number. */
function patternOf(text, { exact = false, flags = exact ? "" : "i" } = {}) {
  const literal = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), word = "[\\p{L}\\p{N}_]";
  const edge = (at, guard) => (exact && new RegExp(at, "u").test(text) ? guard : "");
  return new RegExp(`${edge(`^${word}`, `(?<!${word})`)}${literal}${edge(`${word}$`, `(?!${word})`)}`, `gu${flags}`);
}

const highlights = data.highlights.map((text) => patternOf(printable(text), { flags: "" }));

/** `text` as nodes, with the search's matches and the highlights marked. `names` become links. */
function marked(text, names = []) {
  const marks = [search.pattern, ...highlights].filter(Boolean).map((pattern) => ({ pattern }));
  const found = [...marks, ...names].flatMap(({ pattern, action }) => [...text.matchAll(pattern)].map((it) => [it.index, it[0], action]));
  const parts = [];
  let end = 0;
  for (const [index, match, action] of found.sort((a, b) => a[0] - b[0] || b[1].length - a[1].length)) {
    if (index < end) continue;
    const node = action ? Object.assign(element("span", "link", ...marked(match)), { onclick: action }) : element("mark", "", match);
    parts.push(text.slice(end, index), node);
    end = index + match.length;
  }
  return [...parts, text.slice(end)];
}

/** Marks the records that pass, and the nodes that lead to them. */
function filter() {
  const term = searchBox.value.trim(), wasActive = search.isActive, { listing, hidden } = search;
  const pattern = (search.pattern = term ? patternOf(term, { exact: $("exact").ariaPressed === "true" }) : null);
  const has = (record) => (record.searched ??= `${says(record)}\n${record.site?.place ?? ""}`).search(pattern) >= 0;
  Object.assign(search, { isActive: !!(pattern || listing), matches: [] });
  for (const node of nodes) {
    node.leads = false;
    node.matches = !node.isHeading && !hidden.has(group(node)) && (!listing || listing.test(node)) && (!pattern || has(node));
    // What is inside a match can be unfolded, though it does not match itself.
    node.inside = search.isActive && !!(node.parent?.matches || node.parent?.inside);
    if (!node.matches) continue;
    if (search.isActive) search.matches.push(node);
    for (let above = node.parent; above && !above.leads; above = above.parent) above.leads = true;
  }
  for (const node of nodes) node.openInSearch = node.leads;
  $("listing").hidden = !listing;
  $("listing").firstChild.textContent = $("listing").title = listing?.title ?? "";
  for (const chip of $("chips").children) chip.ariaPressed = String(!hidden.has(chip.textContent));
  tell("filtered", { wasActive });
}

function clearFilters() {
  searchBox.value = "";
  search.listing = null;
  search.hidden.clear();
  filter();
}

{
  const indexAfter = (order) => first(search.matches, (match) => match.order > order);

  function step(by) {
    const { matches } = search, order = current.node?.order ?? -1;
    // The first step of a search goes to its first match, or back to its last.
    const index = !search.hasMoved ? Math.min(by, 0) : by > 0 ? indexAfter(order) : indexAfter(order - 1) - 1;
    stepTo(matches.at(index % matches.length));
  }

  function showCount() {
    const { matches, isActive, hasMoved } = search, index = indexAfter(current.node?.order);
    const isOnOne = hasMoved && current.node?.matches;
    $("match-count").textContent = isOnOne ? `${number(index)} of ${number(matches.length)}` : count(matches.length, "match", "matches");
    $("stepper").hidden = !isActive;
  }
  on("filtered", () => {
    search.hasMoved = false;
    showCount();
  });
  on("selected", () => {
    search.hasMoved = true;
    showCount();
  });
  on("list", (listing) => {
    searchBox.value = "";
    search.listing = listing;
    search.hidden.clear();
    filter();
    search.hasMoved = !!current.node?.matches;
    showCount();
  });

  searchBox.oninput = filter;
  $("next").onclick = () => step(1);
  $("previous").onclick = () => step(-1);
  $("exact").onclick = () => {
    $("exact").ariaPressed = String($("exact").ariaPressed !== "true");
    filter();
  };
  $("listing").onclick = () => {
    search.listing = null;
    filter();
    $("tree").focus();
  };
  onKeys(searchBox, { Enter: (event) => step(event.shiftKey ? -1 : 1), Escape: clearFilters });
  onKeys($("tree"), { n: () => step(1), N: () => step(-1), Escape: clearFilters });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox) return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });

  const present = new Set(records.map(group));
  for (const name of [...CHANNELS, "Log"].filter((name) => present.size > 1 && present.has(name))) {
    const toggle = () => {
      if (!search.hidden.delete(name)) search.hidden.add(name);
      filter();
    };
    $("chips").append(tinted(button("", toggle, name), name));
  }
}
