// Draws the timeline: the runs of a job, and the threads, streams and memory of the current run.

/** The stretch of time in view, and the canvas's width. */
const view = {
  from: 0, to: 1, width: 0,
  toX: (ns) => GUTTER + ((ns - view.from) / (view.to - view.from)) * (view.width - GUTTER - RIGHT),
  toTime: (x) => view.from + ((x - GUTTER) / (view.width - GUTTER - RIGHT)) * (view.to - view.from),
};
const layout = () => (current.run.layout ??= layOutTracks(current.run));
const peakTime = () => current.run.offset + current.run.stats.peak_ns;
/** The problems that are flagged in the ruler, the gravest last so that they lie on top. */
const flags = () => occurrences.filter((it) => it.run === current.run && it.time !== undefined).reverse();

const drawTimeline = (() => {
  const canvas = /** @type {HTMLCanvasElement} */ ($("timeline"));
  const context = canvas.getContext("2d"), { toX, toTime } = view, colours = {};

  function readColours() {
    const probe = document.body.appendChild(element("span"));
    for (const name of [...CHANNELS, "Error", "Warn", "Other", "card", "line", "text", "dim", "accent"]) {
      probe.style.color = `var(--${name})`;
      colours[name] = getComputedStyle(probe).color;
    }
    probe.remove();
  }
  readColours();
  on("theme", readColours);

  function paint(colour, alpha, trace) {
    Object.assign(context, { fillStyle: colours[colour], globalAlpha: alpha });
    context.beginPath();
    trace();
    context.fill();
    context.globalAlpha = 1;
  }
  const fill = (colour, alpha, x, y, w, h, radius = 0) => paint(colour, alpha, () => context.roundRect(x, y, w, h, radius));

  /** Fills as much of a stretch of time as is in view, and at least `least` pixels. Gives its width. */
  function fillSpan(start, end, colour, alpha, y, h, least = 0) {
    const left = Math.max(toX(start), 0), w = Math.min(toX(end), view.width) - left;
    if (w >= 0) fill(colour, alpha, left, y, Math.max(w, least), h);
    return w;
  }

  function write(text, colour, x, y, room = Infinity) {
    let shown = text.slice(0, Math.min(200, room / 4)).split("\n")[0];
    const needed = context.measureText(shown).width;
    if (needed > room) shown = shown.slice(0, Math.floor((shown.length * room) / needed));
    context.fillStyle = colours[colour];
    context.fillText(shown.length < text.length ? `${shown.slice(0, -1)}…` : shown, x, y);
  }

  function drawRuler({ height }) {
    const { from, to, width } = view;
    const rough = ((to - from) * 110) / (width - GUTTER), power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => power * factor >= rough));
    const [per, unit] = to >= 1e9 ? [1e9, "s"] : to >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
    const digits = Math.max(0, Math.ceil(Math.log10(per / step) - 1e-9));
    for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) {
      const x = Math.round(toX(tick));
      fill("line", 0.6, x, 4, 1, height);
      if (x < width - 60) write(`${(tick / per).toFixed(digits)} ${unit}`, "dim", x + 5, 10);
    }
  }

  /** A run's life, darker where its device worked. */
  function drawStrip(run, index) {
    const y = stripTop(index), h = STRIP > 3 ? STRIP - 1 : STRIP, part = run.stats.duration_ns / run.busy.length;
    fillSpan(run.offset, run.end, run === current.run ? "accent" : "Other", run === current.run ? 0.4 : 0.14, y, h, 1);
    const [from, to] = [view.from, view.to].map((ns) => clamp((ns - run.offset) / part, 0, run.busy.length));
    for (let at = Math.floor(from), next; at < to; at = next) {
      const shade = Math.ceil(run.busy[at] / 25);
      for (next = at + 1; next < to && Math.ceil(run.busy[next] / 25) === shade; ) next++;
      if (shade) fillSpan(run.offset + at * part, run.offset + next * part, "Kernel", 0.1 + shade / 5, y, h);
    }
    if (run.health === "bad") fillSpan(run.end, run.end, "Error", 1, y, Math.max(h, 2), 3);
  }

  function drawLane(lane, y) {
    let index = first(lane, (bar) => bar.end >= view.from);
    while (index < lane.length && lane[index].start <= view.to) {
      const bar = lane[index], left = Math.max(toX(bar.start), GUTTER - 4), w = Math.min(toX(bar.end), view.width + 4) - left;
      if (w >= 3) {
        fill(bar.colour, bar.solid ? 0.92 : 0.24, left, y + 1, w - 1, LANE - 2, 3);
        if (!bar.solid) fill(bar.colour, 0.9, left, y + 1, 1.5, LANE - 2);
        if (w > 34) write(bar.title, bar.solid ? "card" : "text", Math.max(left, GUTTER) + 6, y + LANE / 2, w - 14);
      } else {
        fill(bar.colour, bar.solid ? 0.92 : 0.6, left, y + 1, Math.max(w, 1), LANE - 2);
      }
      // Of the bars that start within this pixel, only the last can reach beyond it.
      const nextPixel = toTime(Math.floor(left) + 1);
      index = Math.max(index + 1, first(lane, (next) => next.start >= nextPixel, index) - 1);
    }
  }

  // Column 1 of a point is what is reserved, and column 2 what is in use.
  function drawMemory(column, base, toY) {
    const { memory: points, offset, end } = current.run, [from, to] = [view.from, view.to].map((ns) => clamp(ns, offset, end));
    let index = first(points, (point) => point[0] > from), level = points[Math.max(0, index - 1)][column];
    const outline = new Path2D();
    outline.moveTo(toX(from), toY(level));
    while (index < points.length && points[index][0] <= to) {
      const x = toX(points[index][0]), nextPixel = toTime(x + 1);
      let highest = points[index][column];
      outline.lineTo(x, toY(level));
      do {
        level = points[index++][column];
        highest = Math.max(highest, level);
      } while (index < points.length && points[index][0] < nextPixel);
      outline.lineTo(x, toY(highest));
      outline.lineTo(x, toY(level));
    }
    outline.lineTo(toX(to), toY(level));
    Object.assign(context, { strokeStyle: colours.Memory, fillStyle: colours.Memory, lineWidth: 1.25 });
    context.stroke(outline);
    outline.lineTo(toX(to), base);
    outline.lineTo(toX(from), base);
    context.globalAlpha = 0.16;
    context.fill(outline);
    context.globalAlpha = 1;
  }

  function drawChart({ chartTop, hasParts }) {
    const base = chartTop + CHART - 6, toY = (bytes) => base - (bytes / current.run.stats.peak_bytes) * (CHART - 26);
    for (const column of hasParts ? [1, 2] : [1]) drawMemory(column, base, toY);
  }

  function drawFlag({ time, record, problem }, height) {
    const x = toX(record?.start ?? time);
    fill(problem.colour, 0.35, x - 0.5, RULER, 1, height);
    paint(problem.colour, 1, () => [[-5, -9], [5, -9], [0, 0]].forEach(([dx, dy]) => context.lineTo(x + dx, RULER + dy)));
  }

  function drawSelection({ bars, tracksTop, height }, selected) {
    const isWide = selected.end - selected.start > (view.to - view.from) / 200;
    fillSpan(selected.start, selected.end, "accent", isWide ? 0.1 : 0.7, tracksTop, height, 2);
    Object.assign(context, { strokeStyle: colours.accent, lineWidth: 2 });
    for (const bar of bars.get(selected) ?? []) {
      const [left, right] = [bar.start, bar.end].map((ns) => clamp(toX(ns), 0, view.width + 8));
      context.strokeRect(left - 1, bar.top, Math.max(right - left, 2) + 1, LANE);
    }
  }

  function drawTitles({ tracks, chartTop, hasChart, hasParts, height }) {
    fill("card", 1, 0, 0, GUTTER, height);
    fill("line", 1, 0, RULER, view.width, 1);
    if (isJob) {
      write(count(runs.length, "run"), "text", 14, RULER + 14);
      write(`below: ${current.run.title}`, "accent", 14, RULER + 29, GUTTER - 30);
      fill("accent", 1, GUTTER - 8, stripTop(runs.indexOf(current.run)), 6, Math.max(STRIP - 1, 3));
    }
    for (const track of tracks) {
      fill("line", 1, 0, track.top - GAP / 2, view.width, 1);
      write(track.title, "text", 14, track.top + LANE / 2, GUTTER - 22);
    }
    if (!hasChart) return;
    fill("line", 1, 0, chartTop, view.width, 1);
    write("Device memory", "text", 14, chartTop + 16);
    if (hasParts) write("darker: in use", "dim", 14, chartTop + 32);
  }

  return () => {
    const laidOut = layout(), { tracks, tracksTop, chartTop, height } = laidOut, { run, node } = current;
    canvas.style.height = `${height}px`;
    view.width = canvas.clientWidth;
    [canvas.width, canvas.height] = [view.width * devicePixelRatio, height * devicePixelRatio];
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: "middle" });
    drawRuler(laidOut);
    if (isJob) runs.forEach(drawStrip);
    for (const { run, time, problem } of isJob ? occurrences.toReversed() : []) {
      if (time !== undefined) fillSpan(time, time, problem.colour, 1, stripTop(runs.indexOf(run)), Math.max(STRIP, 2), 3);
    }
    if (run.gap && fillSpan(...run.gap, "dim", 0.1, tracksTop, chartTop - tracksTop) > 180) {
      write("Most records here are left out", "dim", Math.max(toX(run.gap[0]), GUTTER) + 10, chartTop - LANE / 2 - GAP / 2);
    }
    for (const track of tracks) track.lanes.forEach((lane, depth) => drawLane(lane, track.top + depth * LANE));
    if (laidOut.hasChart) drawChart(laidOut);
    for (const flag of flags()) drawFlag(flag, height);
    if (node?.run === run && !node.isHeading) drawSelection(laidOut, node);
    drawTitles(laidOut);
  };
})();
