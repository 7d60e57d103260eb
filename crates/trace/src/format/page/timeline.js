// What the pointer and the keys do to the timeline, and how it follows the selection.
$("overview").hidden = !runs.length;
if (runs.length) {
  const NARROWEST = 200, SLACK = 3, NEAR = 40;
  const canvas = $("timeline"), { toX, toTime } = view, whole = Math.max(duration, NARROWEST);
  const length = () => view.to - view.from;
  const selected = () => (current.node && !current.node.isHeading ? current.node : null);
  let frame = 0, drag = null;

  function draw() {
    frame = 0;
    drawTimeline();
    $("span").textContent = time(length());
    const x = toX(peakTime()), peak = $("peak");
    peak.hidden = !layout().hasChart || peakTime() < view.from || peakTime() > view.to;
    peak.textContent = `peak ${size(current.run.stats.peak_bytes)}`;
    peak.classList.toggle("leftward", x > view.width / 2);
    Object.assign(peak.style, { left: `${x}px`, top: `${layout().chartTop + 3}px` });
  }
  const redraw = () => (frame ||= requestAnimationFrame(draw));

  function show(start, span) {
    span = clamp(span, NARROWEST, whole);
    view.from = clamp(start, 0, whole - span);
    view.to = view.from + span;
    redraw();
  }

  function zoomAt(centre, factor) {
    factor = Math.max(factor, NARROWEST / length());
    show(centre - (centre - view.from) * factor, length() * factor);
  }

  /** Pans as little as it takes to show all of a stretch, or if that is too long, to lie within it. */
  function keepInView({ start, end }) {
    const margin = Math.max(0, Math.min(length() / 10, (length() - (end - start)) / 2));
    const bounds = [start - margin, end + margin - length()];
    show(clamp(view.from, Math.min(...bounds), Math.max(...bounds)), length());
  }

  function zoom(factor) {
    const { start = view.from, end = view.to } = selected() ?? {};
    zoomAt((Math.max(start, view.from) + Math.min(end, view.to)) / 2, factor);
    if (selected()) keepInView(selected());
  }

  /** A call's work may run long after the call, so a record may have several bars. */
  const barsOf = (record) => [record, ...(layout().bars.get(record) ?? [])];

  /** The time at `x`, or the selection's if that is near. Zooming in on a near miss would push the selection out of view. */
  function aimedAt(x) {
    const nearest = (selected() ? barsOf(selected()) : []).map(({ start, end }) => clamp(toTime(x), start, end));
    return largest(nearest.filter((ns) => Math.abs(toX(ns) - x) <= NEAR), (ns) => -Math.abs(toX(ns) - x)) ?? toTime(x);
  }

  const pan = (fraction) => show(view.from + length() * fraction, length());

  function fit(record) {
    const bars = barsOf(record);
    const start = Math.min(...bars.map((it) => it.start)), end = Math.max(...bars.map((it) => it.end));
    const span = Math.max((end - start) * 1.5, NARROWEST);
    show((start + end - span) / 2, span);
  }

  /** What is under the pointer: the lines of its tooltip, and what a click on it does. */
  function thingAt({ offsetX: x, offsetY: y }) {
    const { tracks, tracksTop, chartTop, hasChart, hasParts } = layout(), ns = toTime(x);
    if (x < GUTTER) return null;
    if (y < RULER) {
      const flag = flags().findLast((it) => Math.abs(toX(it.record?.start ?? it.time) - x) <= 2 * SLACK);
      return flag && { lines: [flag.text.split("\n")[0], `at ${time(flag.time)}`], record: flag.record, occurrence: flag };
    }
    if (y < tracksTop) {
      const run = runs[Math.floor((y - stripTop(0)) / STRIP)];
      return run && { lines: [run.node.name, `${printable(run.ending)}, at ${time(run.end)}`], record: run.node };
    }
    if (hasChart && y >= chartTop) {
      const { memory } = current.run, point = memory[Math.max(0, first(memory, (it) => it[0] > ns) - 1)];
      return { lines: [hasParts ? `${size(point[2])} in use, of ${size(point[1])} reserved` : size(point[1]), `at ${time(ns)}`] };
    }
    const track = tracks.findLast((track) => track.top <= y), lane = track?.lanes[Math.floor((y - track.top) / LANE)] ?? [];
    const next = first(lane, (bar) => bar.start > ns);
    const isWithin = (slack) => (bar) => bar && toX(bar.start) - slack <= x && x <= toX(bar.end) + slack;
    // Many bars can share the pixels of the outline, and the pointer then means the one that is outlined.
    const outlined = (layout().bars.get(selected()) ?? []).filter((bar) => bar.top === lane[0]?.top);
    const bar = outlined.find(isWithin(2)) ?? [lane[next - 1], lane[next]].find(isWithin(SLACK));
    if (!bar) return null;
    const { record, start, end } = bar, took = record.kind === "message" ? "" : `${time(end - start)}, `;
    return { lines: [says(record).slice(0, 400), `${took}at ${time(start)}  ${record.site?.place ?? ""}`], record };
  }

  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, from: view.from, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > SLACK)) {
      show(drag.from - (toTime(event.clientX) - toTime(drag.x)), length());
    }
    const tip = $("tooltip"), lines = drag?.moved ? null : thingAt(event)?.lines;
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(element("pre", "", lines[0]), element("span", "number", lines[1]));
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  };
  canvas.onpointerup = (event) => {
    const { record, occurrence } = (drag && !drag.moved && thingAt(event)) || {};
    if (record || occurrence) select(record, { occurrence, stay: true });
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => ($("tooltip").hidden = true);
  canvas.ondblclick = (event) => {
    const record = thingAt(event)?.record;
    if (record && !record.isHeading) fit(record);
    else show(0, whole);
  };
  canvas.addEventListener("wheel", (event) => {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    // Over the titles, and with nothing left to zoom out to, the wheel scrolls the page.
    if (event.offsetX < GUTTER || (!isSideways && event.deltaY > 0 && length() >= whole)) return;
    event.preventDefault();
    if (isSideways) pan(event.deltaX / view.width);
    else zoomAt(aimedAt(event.offsetX), Math.exp(event.deltaY * (event.deltaMode ? 0.06 : 0.003)));
  }, { passive: false });

  const zooms = { "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => show(0, whole) };
  const fitSelected = () => selected() && fit(selected());
  onKeys(canvas, { ...zooms, ArrowLeft: () => pan(-0.2), ArrowRight: () => pan(0.2), Enter: fitSelected });
  onKeys($("tree"), { ...zooms, Enter: fitSelected });
  [$("zoom-in").onclick, $("zoom-out").onclick, $("zoom-all").onclick] = [zooms["+"], zooms["-"], zooms[0]];
  $("peak").onclick = () => listHeld(current.run, true);

  on("selected", ({ fit: wantsFit, stay }) => {
    const record = selected();
    if (record && wantsFit) fit(record);
    else if (record && !stay && (record.end < view.from || record.start > view.to)) keepInView(record);
    draw();
    // Where the tracks are too many to show at once, the selection's own comes into view.
    const top = stay ? undefined : layout().bars.get(record)?.[0].top, lanes = $("lanes");
    if (top !== undefined) lanes.scrollTop = clamp(lanes.scrollTop, top + 2 * LANE - lanes.clientHeight, top - LANE);
  });
  on("list", ({ moment }) => {
    if (moment < view.from || moment > view.to) keepInView({ start: moment, end: moment });
  });
  on("run", redraw);
  on("theme", draw);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => tell("theme");
  new ResizeObserver(redraw).observe(canvas);
  if (isJob) $("zoom-all").textContent = "Whole job";
  view.to = whole;
  draw();
}
