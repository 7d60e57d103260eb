// The trace as objects, and the helpers that the summary, the timeline and the tree share.
"use strict";

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const CHANNELS = ["Device", "Event", "Memory", "Queue", "Kernel"];

/** An element. Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null && child !== ""));
  return node;
}

/** Spells out what would be invisible, or would reorder the text around it. */
function printable(text) {
  const spell = (c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return text.replace(/[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spell);
}

function hue(label) {
  return [...CHANNELS, "Error", "Warn"].includes(label) ? label : "Other";
}

function tinted(node, label) {
  node.style.setProperty("--hue", `var(--${hue(label)})`);
  return node;
}

function scaled(value, base, units) {
  let unit = 0;
  for (; Math.abs(value) >= base && unit < units.length - 1; unit++) value /= base;
  const digits = unit === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2;
  return `${value.toFixed(digits)} ${units[unit]}`;
}

const time = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const number = (n) => n.toLocaleString("en-US");
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** A record's duration, as `elapsed_times` asks. */
function elapsed(ns) {
  const [per, unit] =
    { seconds: [1e9, "s"], milliseconds: [1e6, "ms"], microseconds: [1e3, "µs"], nanoseconds: [1, "ns"] }[data.elapsedTimes] ?? [];
  return unit ? `${(ns / per).toFixed(per === 1 ? 0 : 3)} ${unit}` : "";
}

/** A record's time, as `time_tagged` asks. */
function timeTag(ns) {
  if (data.timeTagged === "elapsed") return (Math.floor(ns / 1e3) / 1e6).toFixed(6);
  if (data.timeTagged !== "clock") return "";
  const ms = data.run.started.secs * 1e3 + (data.run.started.nanos + ns) / 1e6;
  return `${new Date(ms).toISOString().slice(11, 23)}Z`;
}

function siteLink(site) {
  const link = element("a", "", site?.place ? element("bdi", "", site.place) : null);
  if (site?.place && site.url) link.href = site.url;
  if (site?.place) link.title = printable(`${site.function} ${site.place}`.trim());
  return link;
}

/** The roots of the tree: a node for each thread. */
const threads = new Map();
const strings = data.strings.map(printable);
const records = [];
for (const [parentRow, threadId, start, duration, kind, texts, site, alarm] of data.rows) {
  if (!threads.has(threadId)) {
    const name = printable(`T${threadId} ${data.threads[threadId] ?? ""}`);
    threads.set(threadId, { kind: "thread", name, text: "", result: "", depth: 0, children: [], open: true });
  }
  const thread = threads.get(threadId);
  const parent = parentRow === null ? thread : records[parentRow];
  const record = {
    parent, thread, start, duration, kind, alarm,
    end: kind === "message" ? start : duration === null ? data.stats.duration_ns : start + duration,
    label: strings[texts[0]], name: strings[texts[1]], text: strings[texts[2]], result: strings[texts[3]],
    site: data.sites[site],
    depth: parent.depth + 1,
    children: kind === "scope" ? [] : null,
    open: false,
  };
  parent.children.push(record);
  records.push(record);
}

/** What follows a record's text: its result, or that it has none yet. */
function outcome(record) {
  if (record.result) return ` ${record.kind === "call" ? "→" : "="} ${record.result}`;
  if (record.duration !== null) return "";
  return { call: " (in flight)", scope: " (still open)" }[record.kind] ?? "";
}

function says(record) {
  return record.kind === "message" ? record.text : `${record.name} ${record.text}`.trimEnd() + outcome(record);
}

/** The views tell each other of the selected record through this. */
function select(record, source) {
  document.dispatchEvent(new CustomEvent("record", { detail: { record, source } }));
}

function onSelect(listener) {
  document.addEventListener("record", (event) => listener(event.detail.record, event.detail.source));
}
