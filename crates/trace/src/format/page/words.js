// How the page makes elements, and how it writes numbers and a program's text.
"use strict";

const $ = (id) => document.getElementById(id);
const CHANNELS = ["Device", "Event", "Memory", "Queue", "Kernel"];

/** An element. Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

/** Whatever can be clicked is a button, so that the keyboard reaches it too. */
function button(className, action, ...children) {
  return Object.assign(element("button", className, ...children), { onclick: action });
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

function siteLink(site) {
  const link = element("a", "", site?.place && element("bdi", "", site.place));
  if (site?.place && site.url) link.href = site.url;
  if (site?.place) link.title = printable(`${site.function ?? ""} ${site.place}`.trim());
  return link;
}

/** Three digits. The unit and the decimals are chosen after rounding, so nothing reads `1000 µs`. */
function scaled(value, base, units) {
  let unit = 0;
  for (; Math.round(Math.abs(value)) >= base && unit < units.length - 1; unit++) value /= base;
  const fits = (decimals) => Math.abs(value.toFixed(decimals)) < 10 ** (3 - decimals);
  return `${value.toFixed((unit > 0 && [2, 1].find(fits)) || 0)} ${units[unit]}`;
}

const time = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const number = (n) => n.toLocaleString("en-US");
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const total = (items, field) => items.reduce((sum, item) => sum + item[field], 0);
const largest = (items, measure) => items.reduce((best, it) => (measure(it) > measure(best) ? it : best), items[0]);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The first index from `low` on whose item passes `test`, which must hold for all later ones. */
function first(items, test, low = 0) {
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Lets `actions` have the keys that they name, unless a list within has taken one, or it is part of a browser's shortcut. */
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/** Lets Tab visit only one item of a long list, with all of that item's controls. The arrows move to another item. */
function roving(list, selector) {
  const items = [...list.querySelectorAll(selector)];
  list.classList.add("roving");
  const isOwn = (it) => it.matches("button, a[href], summary") && it.closest(".roving") === list;
  const controls = (item) => [item, ...item.querySelectorAll("*")].filter(isOwn);
  const enable = (item, isOn) => controls(item).forEach((it) => (it.tabIndex = isOn ? 0 : -1));
  let at = 0;
  items.forEach((item, index) => {
    enable(item, index === 0);
    item.addEventListener("focusin", () => {
      enable(items[at], false);
      enable(items[(at = index)], true);
    });
  });
  const go = (index) => items[index] && controls(items[index])[0]?.focus();
  onKeys(list, { ArrowDown: () => go(at + 1), ArrowUp: () => go(at - 1), Home: () => go(0), End: () => go(items.length - 1) });
  return list;
}
