// What the timeline draws, and where. A track is a title and its lanes. The bars of a lane are in
// order and never overlap, so a frame costs a few binary searches for each pixel, however many there are.

const GUTTER = 150, RIGHT = 14, RULER = 26, LANE = 20, GAP = 8, CHART = 76;
const MAX_LANES = 8, MAX_TRACKS = 32, RANKS_HEIGHT = 128;

/** Puts `bar` in the first lane from `lowest` on where it overlaps nothing, and says which that is. */
function pack(lanes, bar, lowest = 0) {
  let index = lowest;
  while (lanes[index]?.at(-1).end > bar.start) index++;
  if (index < MAX_LANES) (lanes[index] ??= []).push(bar);
  return index;
}

/** An empty track that counts those beyond `MAX_TRACKS`. A browser draws nothing on a canvas that is too tall. */
const leftOut = (all, what) => (all > MAX_TRACKS ? [{ title: count(all - MAX_TRACKS, `more ${what}`), lanes: [[]] }] : []);

function threadTracks(run) {
  const tracks = new Map([...run.threadNodes.values()].slice(0, MAX_TRACKS).map((it) => [it, { title: it.name, lanes: [] }]));
  for (const record of run.records.filter((it) => tracks.has(it.thread))) {
    const { start, end, alarm, label, kind, parent } = record;
    const bar = { start, end, record, title: kind === "message" ? record.text : record.name, colour: alarm ? "Error" : hue(label) };
    record.lane = pack(tracks.get(record.thread).lanes, bar, (parent.lane ?? -1) + 1);
  }
  return [...tracks.values(), ...leftOut(run.threadNodes.size, "thread")];
}

function streamTracks(run) {
  const tracks = run.streams.slice(0, MAX_TRACKS).map(([title, work]) => {
    const lanes = [];
    for (const [own, length, name, colour, row] of work.toSorted((a, b) => a[0] - b[0])) {
      const start = run.offset + own;
      pack(lanes, { start, end: start + length, title: strings[name], colour, record: run.records[row], solid: true });
    }
    return { title: printable(title), lanes };
  });
  return [...tracks, ...leftOut(run.streams.length, "stream")];
}

/** In a job, each run has a thin strip above the tracks of the current one. Many runs share a pixel. */
const STRIP = Math.min(Math.floor(RANKS_HEIGHT / runs.length) || RANKS_HEIGHT / runs.length, 16);
const stripTop = (index) => RULER + GAP / 2 + index * STRIP;

/** The tracks of `run` with their places, and every bar of each record. */
function layOutTracks(run) {
  const tracks = [...threadTracks(run), ...streamTracks(run)], bars = new Map();
  let height = isJob ? Math.max(Math.ceil(stripTop(runs.length)), RULER + 36) + GAP / 2 : RULER;
  const tracksTop = height;
  for (const track of tracks) {
    track.top = height + GAP / 2;
    height += track.lanes.length * LANE + GAP;
    track.lanes.forEach((lane, index) => {
      for (const bar of lane) bars.set(bar.record, [...(bars.get(bar.record) ?? []), Object.assign(bar, { top: track.top + index * LANE })]);
    });
  }
  const hasChart = run.stats.peak_bytes > 0, hasParts = run.memory.some((point) => point[2] !== point[1]);
  return { tracks, bars, tracksTop, chartTop: height, height: height + (hasChart ? CHART : 0), hasChart, hasParts };
}
